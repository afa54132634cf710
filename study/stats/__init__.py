"""Gains, intervals and tests: arrays in, numbers out. docs/statistics.md gives the method."""

from study.stats.gains import Arm, delta, gain_rows

__all__ = ["Arm", "delta", "gain_rows"]
