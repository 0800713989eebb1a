"""The fused tier on CUDA, in Triton."""
