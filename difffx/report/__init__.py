"""Layer 5: the report of a fit."""
