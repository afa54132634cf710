"""Hyperparameter searches and ablation studies from one YAML file."""

from collections.abc import Callable, Mapping, Sequence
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
    trainable: Callable[..., Any] | None = None,
    address: str | None = None,
    force: bool = False,
    keep_cached: bool = False,
    callbacks: Sequence[Any] = (),
) -> Tables:
    """Do what `study run` does, and return the tables as DataFrames. Failed runs are rows, not exceptions.

    `trainable` is a function, such as one from a notebook; a spec given as a dict may hold it instead.
    `callbacks` are Ray Tune's.
    """
    from study import cli
    from study.session import invocation
    from study.session.training import Training
    from study.support.files import files_pinned
    from study.trainables.notebook import named_in

    spec, overrides, function = named_in(spec, overrides, trainable)
    with files_pinned():
        sessions = invocation.open_sessions([spec], overrides, cli.console(), function, force)
        tables = invocation.train(sessions, Training(address, callbacks), keep_cached)
    invocation.present(sessions, tables)
    return tables[0]


def load(study_dir: str | Path) -> Tables:
    """The tables in `<storage>/<name>`, as DataFrames."""
    from study.analysis.publish import load_or_rebuild

    return load_or_rebuild(study_dir)


def artifacts(study_dir: str | Path, run_id: str) -> Path:
    """A local folder with the files that one of a study's runs left."""
    from study.store.runs import RunStore

    return RunStore.beside(study_dir).artifacts(run_id)
