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


def raise_if_interrupted() -> None:
    """For long loops: Python drops an exception that a signal raises inside a finaliser."""
    if _received:
        raise KeyboardInterrupt
