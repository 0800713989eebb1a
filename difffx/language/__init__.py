"""What effects are written in. Nothing here knows of images."""
