"""The fused tier on a CPU: kernels in LLVM's vector instructions, and visibility in Numba."""
