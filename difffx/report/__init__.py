"""A fit as a page, a plot and a GIF."""
