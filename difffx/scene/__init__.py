"""What is drawn and where: meshes, cameras, samplers and colour."""
