"""The objects in Unity's text files, and the links between those files."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from difffx.errors import InputError

File = str | os.PathLike[str]


@contextmanager
def reading(path: File, class_name: str) -> Iterator[dict[str, Any]]:
    """The file's first object of a class, with every scalar a string. Faults in the block are put down to the file."""
    try:
        text = Path(path).read_text("utf-8-sig", "replace")
        if "\0" in text:
            raise InputError(
                "it is binary, not text: in Unity, set Edit > Project Settings > Editor > Asset Serialization to "
                "Force Text, and save the project"
            )
        # YAML parsers refuse Unity's document headers, and would mistype Infinity, 1e-07 and all-digit GUIDs.
        documents = re.split(r"^--- !u!.*\n", text, flags=re.MULTILINE)[1:]
        wanted = [document for document in documents if re.match(rf"\s*{class_name}:", document)]
        if not wanted:
            raise InputError(f"it holds no Unity {class_name}")
        # The oldest editors repeat the key "data" where later ones write a list.
        listed = re.sub(r"^( +)data:\s*?(?=\n +first:)", r"\1-", wanted[0], flags=re.MULTILINE)
        yield yaml.load(listed, yaml.BaseLoader)[class_name]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise InputError(f"{path}: its {class_name} is cut short or malformed ({cause})") from error


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
