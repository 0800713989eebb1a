"""The fast tier: Numba and Triton kernels whose arithmetic is generated from a traced function."""
