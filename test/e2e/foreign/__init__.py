"""Kernels for other compilers, whose PTX calibrates the emulator."""
