"""Layer 1: relaxed operations, curves and traced programs. Nothing here knows of images."""
