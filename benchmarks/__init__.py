"""Figures that need no GPU: the size of a main loop, and compile time."""
