"""Layer 3: effects, each a vertex function and a fragment function written once."""
