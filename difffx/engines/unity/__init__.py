"""Unity's assets, written and read."""
