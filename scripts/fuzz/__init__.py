"""Generates tile programs, and compares their code on the emulator with their meaning."""
