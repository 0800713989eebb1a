"""Textures and OpenGL-drawn clips for the demo and the tests, installed as `difffx.data`."""
