"""The part of the kit that is copied to the GPU machine. It imports nothing else of the project."""
