"""The `Effect` module, and the built-in effects."""
