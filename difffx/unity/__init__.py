"""Layer 5: Unity assets, in and out."""
