"""A program's output as the lines that would stay on a terminal."""

import codecs
import re
from collections import deque
from collections.abc import Iterator

ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
CURSOR_UP = "\x1b[A"  # tqdm draws a nested bar on the next line and then goes back
PROGRESS_BAR = re.compile(r".*?\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?(?:\w+/s|s/\w+)[^\]]*\] *")  # tqdm's
LIGHTNING_STAGE = re.compile(r"\r(Sanity Checking|Training|Epoch \d)")
KEPT_LINES = 20
SHOWN_CHARACTERS = 300


class Screen:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._unfinished = ""
        self._is_sanity_check = False
        self._last: deque[str] = deque(maxlen=KEPT_LINES)

    def feed(self, output: bytes) -> Iterator[str]:
        """The lines that this piece of output completes."""
        *finished, unfinished = (self._unfinished + self._decoder.decode(output)).split("\n")
        self._unfinished = unfinished[unfinished.rstrip("\r").rfind("\r") + 1 :]
        for written in finished:
            self._note_stage(written)
            if (line := _what_stays(written)).strip():
                self._last.append(line[:SHOWN_CHARACTERS])
                if not self._is_sanity_check:
                    yield line
        self._note_stage(unfinished)

    def _note_stage(self, written: str) -> None:
        """Lightning validates on two batches before it trains. Only its progress bar says so."""
        if stages := LIGHTNING_STAGE.findall(written):
            self._is_sanity_check = stages[-1] == "Sanity Checking"

    def last_lines(self) -> str:
        if not self._last:
            return "It printed nothing."
        return "\n    ".join(["Its last lines of output:", *self._last])


def _what_stays(written: str) -> str:
    line = ESCAPE.sub("", written.rstrip("\r").rpartition("\r")[2].rpartition(CURSOR_UP)[2])
    bar = PROGRESS_BAR.match(line)
    printed_after_a_bar = line[bar.end() :] if bar else ""
    return printed_after_a_bar or line
