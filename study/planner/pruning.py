"""Whether to stop a trial early. A curve holds the best score so far after each epoch; higher is better."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

LEAST_HORIZON = 3  # times the epochs so far: a trial may train for longer than any that has ended
SAFE_SHARE = 0.1  # of the best complete trial's epochs, in which noise can hide a trend
LEAST_PEERS = 3
RUNG_FACTOR = 3


class Peer(NamedTuple):
    """Another trial of the same search, running or ended."""

    curve: Sequence[float]
    is_complete: bool


def should_stop(pruner: str, grace: int, curve: Sequence[float], peers: Sequence[Peer]) -> bool:
    epoch, peers = len(curve), [peer for peer in peers if peer.curve]
    if pruner == "none" or epoch < grace or not peers:
        return False
    if pruner == "trend":
        return _cannot_catch_up(curve, peers)
    if pruner == "median":
        return _is_below(1 / 2, curve, peers)
    is_rung = any(epoch == grace * RUNG_FACTOR**rung for rung in range(epoch.bit_length()))
    return is_rung and _is_below(1 - 1 / RUNG_FACTOR, curve, peers)


def _cannot_catch_up(curve: Sequence[float], peers: Sequence[Peer]) -> bool:
    """Learning slows down, so the pace of a trial's later half bounds what it can still gain."""
    complete = [peer.curve for peer in peers if peer.is_complete]
    full_length = len(max(complete, key=lambda each: each[-1], default=[]))
    epoch, halfway = len(curve), ceil(len(curve) / 2)
    if epoch < max(2, SAFE_SHARE * full_length):
        return False
    pace = (curve[-1] - curve[halfway - 1]) / (epoch - halfway)
    remaining = max(full_length, LEAST_HORIZON * epoch) - epoch
    return curve[-1] + pace * remaining < max(peer.curve[-1] for peer in peers)


def _is_below(quantile: float, curve: Sequence[float], peers: Sequence[Peer]) -> bool:
    reached = [peer.curve[len(curve) - 1] for peer in peers if len(peer.curve) >= len(curve)]
    return len(reached) >= LEAST_PEERS and bool(curve[-1] < np.quantile(reached, quantile))
