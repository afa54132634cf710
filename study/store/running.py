"""The epochs and output of runs that have no result yet, stored in the study's folder as they come.

running/<run>/<number>.json holds what one run reported over a few seconds. Pieces are separate files because
an object store cannot append. Now and then a whole piece replaces all before it, so they stay few and small.
"""

from collections import defaultdict

from study.store.events import Epoch
from study.store.filesystem import Folder, modified
from study.store.records import Stored
from study.store.runs import parse

SECTION = "running"
MOST_PIECES = 16
MOST_BYTES = 1 << 20  # in the pieces that follow a whole one
MOST_EPOCHS = 1000  # in a whole piece; a longer curve is thinned


class Piece(Stored):
    label: str
    arm: str = ""
    seed: int | None = None  # none for a search's trial
    metric: str = ""
    epochs: list[Epoch] = []
    output: str = ""
    printed: int = 0  # characters, up to the end of `output`; those that were cut count too
    is_whole: bool = False


class Pieces:
    """Numbers one run's pieces, and says when the next must be whole."""

    def __init__(self, run: str, number: int = 0) -> None:
        self.run, self.number = run, number
        self._count = self._bytes = 0  # since the last whole one

    @property
    def needs_whole(self) -> bool:
        return not 0 < self._count < MOST_PIECES or self._bytes > MOST_BYTES

    def add(self, piece: Piece) -> tuple[str, bytes]:
        """Its name and content."""
        content = piece.model_dump_json().encode()
        self._count, self._bytes = (1, 0) if piece.is_whole else (self._count + 1, self._bytes + len(content))
        self.number += 1
        return f"{self.run}/{self.number:08}.json", content


def write_piece(folder: Folder, name: str, content: bytes, is_whole: bool) -> None:
    folder.write(f"{SECTION}/{name}", content)
    if is_whole:
        run, _, own = name.partition("/")
        place = f"{SECTION}/{run}"
        folder.remove([f"{place}/{other}" for other in sorted(folder.files(place)) if other != own])


def thinned(epochs: list[Epoch]) -> list[Epoch]:
    """Evenly, and with the latest kept."""
    return epochs[::-1][:: len(epochs) // MOST_EPOCHS + 1][::-1]


class RunningReader:
    """Whoever looks again and again fetches each piece once."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.numbers: dict[str, int] = {}  # of each run's last piece
        self._known: dict[tuple[str, float], Piece | None] = {}

    def read(self, run: str = "") -> dict[str, Piece]:
        """Each unfinished run's pieces, joined."""
        while (pieces := self._fetch(run)) is None:
            pass
        by_run: dict[str, list[Piece]] = defaultdict(list)
        for (name, _), piece in sorted(pieces.items()):
            its_run, _, number = name.removesuffix(".json").partition("/")
            self.numbers[its_run] = int(number)
            if piece:
                by_run[its_run] = [piece] if piece.is_whole else [*by_run[its_run], piece]
        return {its_run: _joined(its) for its_run, its in by_run.items()}

    def _fetch(self, run: str) -> dict[tuple[str, float], Piece | None] | None:
        """Nothing, if a piece was replaced between the listing and the reading."""
        files = self.folder.files(f"{SECTION}/{run}").items()
        listed = [(f"{run}/{name}".lstrip("/"), modified(entry)) for name, entry in files]
        listed = [(name, when) for name, when in listed if _is_piece(name)]
        new = [key for key in listed if key not in self._known]
        contents = self.folder.read_all([f"{SECTION}/{name}" for name, _ in new])
        if None in contents:
            return None
        for key, content in zip(new, contents, strict=True):
            self._known[key] = parse(Piece, content, f"{self.folder.url}/{SECTION}/{key[0]}")
        self._known = {key: self._known[key] for key in listed}
        return self._known


def clear_running(folder: Folder, run: str = "") -> None:
    place = f"{SECTION}/{run}".rstrip("/")
    folder.remove([f"{place}/{name}" for name in sorted(folder.files(place), reverse=True)])
    folder.remove_empty_folders(place)


def _is_piece(name: str) -> bool:
    return name.partition("/")[2].removesuffix(".json").isdecimal()


def _joined(pieces: list[Piece]) -> Piece:
    epochs = {epoch["epoch"]: epoch for piece in pieces for epoch in piece.epochs}
    whole = {"epochs": list(epochs.values()), "output": "".join(piece.output for piece in pieces)}
    return pieces[-1].model_copy(update=whole)
