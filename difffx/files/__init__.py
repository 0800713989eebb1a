"""Layer 5: reading and writing clips, images, meshes and results."""
