"""Layer 4: search, solvers and the verdict."""
