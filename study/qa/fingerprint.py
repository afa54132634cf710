"""The code whose change makes the built-in trainable's stored results invalid."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# Files and folders below study/qa, each with the reason why editing it cannot change a stored result unnoticed.
# Whatever is not named here counts, so a new file is safe by default.
LEFT_OUT = {
    "data": "a run's id holds a hash of the questions that the readers return",
    "encoders/downloads.py": "a run's id holds the encoder's revision or content",
    "resolve.py": "a run's id holds the resolved settings",
    "trainable.py": "it only hands each hook to the code that does the work",
    "libraries.py": "it only decides when modules are imported",
    "notes.py": "notes are made anew for each report",
    "predict": "it reads finished runs",
    "fingerprint.py": "it decides which files count",
}
KEPT = {"data/records.py"}  # runs use its `Question` and `wording`
JACKKNIFE = PACKAGE / "support/jackknife.py"  # a classifier's metrics use it


def computing_files() -> list[Path]:
    """The files of study.qa and study.zoo that compute a run's scores and artifacts, in a fixed order."""
    qa = PACKAGE / "qa"
    counted = {
        file for file in qa.rglob("*.py") if not any(file.is_relative_to(qa / name) for name in LEFT_OUT)
    }
    return sorted({*counted, *(qa / name for name in KEPT), *(PACKAGE / "zoo").rglob("*.py"), JACKKNIFE})
