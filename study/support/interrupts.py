"""Signals that end a command as Ctrl-C does."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


@contextmanager
def interrupted_by(*numbers: int) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""

    def interrupt(number: int, frame: object) -> None:
        if not _received:  # a closing terminal or a scheduler may send it again while we tidy up
            _received.append(number)
            raise KeyboardInterrupt

    handled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        _received.clear()
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def held_back(*numbers: int) -> Iterator[None]:
    """This process still gets these signals, at the latest afterwards. Processes that it starts meanwhile never do."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def raise_if_interrupted() -> None:
    """For long loops: Python drops an exception that a signal raises inside a finaliser."""
    if _received:
        raise KeyboardInterrupt
