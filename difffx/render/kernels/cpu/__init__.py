"""The fused tier on a CPU, in LLVM's instructions."""
