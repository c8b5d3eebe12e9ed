"""Spans from an encoder's similarities alone, for pictures and for timed text. docs/models.md has the method."""

from nlvl.models.zero_shot.network import LONGEST_SPAN, NUM_SIGNALS, WINDOW, ZeroShot, ZeroShotOutputs

__all__ = ["LONGEST_SPAN", "NUM_SIGNALS", "WINDOW", "ZeroShot", "ZeroShotOutputs"]
