"""Where pickles from 0.1.0 look for a curve."""
