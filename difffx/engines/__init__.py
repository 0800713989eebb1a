"""The assets of game engines."""
