"""Gains, intervals and tests: arrays in, numbers out. docs/statistics.md gives the method."""

from study.stats.comparison import Caveat, VariantScores
from study.stats.gains import delta, gain_rows
from study.stats.sequential import Looks

Arm = VariantScores  # its name in version 0.1

__all__ = ["Arm", "Caveat", "Looks", "VariantScores", "delta", "gain_rows"]
