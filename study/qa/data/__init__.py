"""Question-answering data: public sets by name, a generated demo, and users' own files."""

from study.qa.data.catalog import fingerprint, load
from study.qa.data.own import read_questions
from study.qa.data.records import SPLITS, Corpus, Question, TaskKind
from study.qa.data.settings import (
    NAMES,
    PATH_KEYS,
    DataSettings,
    accepted_keys,
    data_settings,
    resolve_data,
    task_of,
)

__all__ = [
    "NAMES",
    "PATH_KEYS",
    "SPLITS",
    "Corpus",
    "DataSettings",
    "Question",
    "TaskKind",
    "accepted_keys",
    "data_settings",
    "fingerprint",
    "load",
    "read_questions",
    "resolve_data",
    "task_of",
]
