"""Clips, images, videos and mesh files."""
