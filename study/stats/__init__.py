"""Gains, intervals and tests: arrays in, numbers out. docs/statistics.md gives the method."""

from study.stats.gains import VariantScores, delta, gain_rows

Arm = VariantScores  # its name in version 0.1

__all__ = ["Arm", "VariantScores", "delta", "gain_rows"]
