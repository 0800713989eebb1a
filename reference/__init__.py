"""The tests' independent truth: the effects in GLSL, drawn by a real OpenGL driver.

Nothing here imports difffx or torch, so a mistake in the library cannot cancel itself out.
"""
