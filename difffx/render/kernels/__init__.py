"""The fast tier: kernels whose arithmetic is generated from a traced function."""
