"""Shader text as a `Program`: preprocessed, parsed, and then run on symbols."""
