"""A model of how long a launch takes. Nothing in it is measured."""
