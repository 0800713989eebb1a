"""Programs as shader text."""
