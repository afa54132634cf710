"""Following the files that a run's process writes."""

import linecache
import re
import traceback
from pathlib import Path

from study.engine.isolation.run_process import without_our_frames

KEPT_BYTES = 256 << 10  # of a log's end
CUT = "[earlier output cut]\n"


class Follower:
    """Gives each whole line once, so that neither a secret nor a line of JSON is split."""

    def __init__(self, file: Path, most: int | None = None) -> None:
        self.file, self.most, self._position = file, most, 0

    def read(self, to_the_end: bool = False) -> str:
        size = self.file.stat().st_size if self.file.exists() else 0
        if size <= self._position:
            return ""
        start = max(self._position, size - (self.most or size))
        with self.file.open("rb") as stream:
            stream.seek(start)
            content = stream.read(size - start)
        if not to_the_end:
            content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        if not content:
            return ""
        was_cut, self._position = start > self._position, start + len(content)
        text = content.decode(errors="replace")
        return CUT + text if was_cut else text


def as_traceback(dump: str) -> str:
    """From faulthandler's dump, which lists the newest frame first and has no source lines."""
    places = reversed(re.findall(r'File "(.*)", line (\d+) in (.*)', dump))
    frames = [
        traceback.FrameSummary(file, int(line), name, line=linecache.getline(file, int(line)))
        for file, line, name in places
    ]
    return "".join(traceback.format_list(without_our_frames(frames)))
