"""Layer 2: rendering primitives. Nothing here knows of any effect."""
