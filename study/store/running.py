"""The epochs and output of runs that have no result yet, stored in the study's folder as they come.

running/<run>/<number>.json holds what one run reported over a few seconds. Pieces are separate files because
an object store cannot append.
"""

from study.store.events import Epoch
from study.store.filesystem import Folder
from study.store.records import Stored
from study.store.runs import parse

SECTION = "running"


class Piece(Stored):
    label: str
    epochs: list[Epoch] = []
    output: str = ""


def piece_name(run: str, number: int) -> str:
    return f"{SECTION}/{run}/{number:08}.json"


def read_running(folder: Folder) -> dict[str, Piece]:
    """Each unfinished run's pieces, joined."""
    names = sorted(name for name in folder.files(SECTION) if name.endswith(".json"))
    runs: dict[str, Piece] = {}
    for name, content in zip(names, folder.read_all([f"{SECTION}/{name}" for name in names]), strict=True):
        if piece := parse(Piece, content, f"{folder.url}/{SECTION}/{name}"):
            whole = runs.setdefault(name.partition("/")[0], Piece(label=piece.label))
            whole.epochs += piece.epochs
            whole.output += piece.output
    return runs


def clear_running(folder: Folder, run: str = "") -> None:
    place = f"{SECTION}/{run}".rstrip("/")
    folder.remove([f"{place}/{name}" for name in folder.files(place)])
    folder.remove_empty_folders(place)
