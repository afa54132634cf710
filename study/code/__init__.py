"""The code behind an `Entry`: find its files, fingerprint them, and load it.

A study reads its code once. Workers import from that snapshot, so that editing a file while a study
runs can never put a new version's score under an old version's id.
"""

from study.code.loading import load, pin, pinned, unforeseen_files, watch_execution
from study.code.snapshots import BUILT_IN, PACKAGE, Code, snapshot

__all__ = [
    "BUILT_IN",
    "PACKAGE",
    "Code",
    "load",
    "pin",
    "pinned",
    "snapshot",
    "unforeseen_files",
    "watch_execution",
]
