"""Godot's shaders and resources, of versions 3 and 4."""
