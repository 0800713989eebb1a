"""Ways to improve a guess."""
