"""Searches for the fastest Consts and mapping of a call."""

from raddle.tuner._results import Trial, Tuned
from raddle.tuner._tune import tune

__all__ = ["Trial", "Tuned", "tune"]
