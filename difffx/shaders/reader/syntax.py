"""Preprocessed code as a tree. Knowing which words are types is what tells `(a) + b` from a cast."""

import functools
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from difffx.shaders.reader.dialects import GODOT, Dialect
from difffx.shaders.reader.preprocess import Code

Node = Any  # a tree, whose children are as `grammar.lark` has them

_END = Token("END", "")


def parse(code: Code, dialect: Dialect, structs: Collection[str] = ()) -> Tree:
    """A token's `line` counts in `code`. `structs` are those that a prelude has declared."""
    parser = _parser().parse_interactive()
    try:
        tokens = list(_parser().lex("\n".join(code.lines)))
        tokens = list(_with_last_semicolons(tokens)) if dialect is GODOT else tokens
        for token in _sorted(tokens, dialect, {*structs}):
            parser.feed_token(token)
        return parser.feed_eof(tokens[-1] if tokens else None)
    except UnexpectedInput as error:
        word = getattr(error, "token", None) or getattr(error, "char", "")
        trouble = f"cannot read `{word}` in `{code.lines[error.line - 1][:80]}`" if word else "the code ends too soon"
        raise code.places[error.line - 1].refusal(trouble) from None


def _sorted(tokens: list[Token], dialect: Dialect, structs: set[str]) -> Iterator[Token]:
    keywords, before = dict(dialect.keywords), _END
    for index, (token, after) in enumerate(zip(tokens, [*tokens[1:], _END])):
        if token.type != "NAME" or before == "." or before.type == "TYPE":
            pass
        elif before.type == "_STRUCT":
            structs.add(token)
        elif token in keywords:
            token.type = keywords[token]
        elif after.type == "NAME":
            token.type = "QUALIFIER" if token in dialect.qualifiers else "TYPE"
        elif dialect.is_type_word(token) or (
            token in structs and (after == "[" or (before in ("(", ",") and after in (")", ",")))
        ):
            lists = after == "[" and next((b for a, b in _pairs(tokens, index) if a == "]"), _END) == "("
            token.type = "LISTING" if lists else "NAME" if after == "(" else "TYPE"
        elif after == "<" and dialect.built_in_type(token) and before.type != "NAME":
            token.type = "TYPE"
        if token == "void" and (before, after) == ("(", ")"):
            continue
        yield (before := token)


def _with_last_semicolons(tokens: list[Token]) -> Iterator[Token]:
    """Godot 3 lets a block's last one be left out."""
    opened_after: list[Token] = []
    for before, token in pairwise([_END, *tokens]):
        if token == "{":
            opened_after.append(before)
        elif token == "}" and opened_after and opened_after.pop() != "=" and before not in (";", "{", "}"):
            yield Token.new_borrow_pos("SEMICOLON", ";", token)
        yield token


def _pairs(tokens: list[Token], start: int) -> Iterator[tuple[Token, Token]]:
    return ((tokens[index], tokens[index + 1]) for index in range(start, len(tokens) - 1))


@functools.cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", lexer="basic")
