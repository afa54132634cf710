"""Hyperparameter searches and ablation studies from one YAML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.errors import StudyError

if TYPE_CHECKING:
    from study.store.tables import Tables

__all__ = ["StudyError", "artifacts", "load", "run_study"]


def run_study(
    spec: str | Path | Mapping[str, Any],
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    address: str | None = None,
    force: bool = False,
) -> "Tables":
    """Do what `study run` does, and return the tables as DataFrames. Failed runs are rows, not exceptions."""
    from study.cli.run import run

    return run(spec, overrides, address, force)[0]


def load(study_dir: str | Path) -> "Tables":
    """The tables in `<storage>/<name>`, as DataFrames."""
    from study.store import tables

    return tables.load(study_dir)


def artifacts(study_dir: str | Path, run_id: str) -> Path:
    """A local folder with the files that one of a study's runs left."""
    from study.store.cache import RunStore
    from study.store.filesystem import Folder

    place = str(study_dir if "://" in str(study_dir) else Path(study_dir).expanduser().resolve())
    return RunStore(Folder(place.rstrip("/").rpartition("/")[0])).artifacts(run_id)
