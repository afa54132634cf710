"""Bring a study's folder up to date with its outline: the tables and the logs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from study.analysis.tabulate import Tabulator
from study.store import tables
from study.store.filesystem import Folder
from study.store.outline import Outline, read_outline
from study.store.runs import RunStore, path_of
from study.store.tables import DamagedTable, Tables


def write_tables(folder: Folder, outline: Outline, store: RunStore) -> Tables:
    made = Tabulator(outline, store).tables()
    tables.save(made, folder)
    return replace(made, folder=folder.url)


def link_logs(folder: Folder, records: Sequence[str], store: RunStore, renewed: set[str]) -> None:
    """`renewed` records were written again under their old id, as a run that fails twice is."""
    wanted, present = {f"{record}.log": record for record in records}, folder.listing("logs")
    folder.remove([f"logs/{name}" for name in present if name not in wanted and name.endswith(".log")])
    new = {name: record for name, record in wanted.items() if name not in present or record in renewed}
    folder.share(store.folder, {f"{path_of(record)}.log": f"logs/{name}" for name, record in new.items()})


def load_or_rebuild(study_dir: str | Path) -> Tables:
    try:
        return tables.load(study_dir)
    except DamagedTable as error:
        folder = Folder(str(study_dir))
        if (outline := read_outline(folder)) is None:
            raise
        logging.getLogger("study").warning(
            "%s; rebuilding the tables from the store.", error.args[0].partition(";")[0]
        )
        return write_tables(folder, outline, RunStore.beside(study_dir))
