"""Programs drawn into frames, on the portable tier or by kernels. It knows no effect."""
