"""An effect as a `Program`, and the passes over it."""
