"""Which triangles cover each pixel, and where their edges pass, written once for a CPU and for CUDA."""
