"""Runs plans on an OpenGL ES driver. Knows no operator."""
