"""From settings to a corpus. A reader is a module with `locate(settings)` and `read(files, settings)`."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

from study.errors import StudyError
from study.qa.data import demo, own, semeval, squad, stackexchange, trecqa, triviaqa, wikiqa, wikisql
from study.qa.data.records import SPLITS, Corpus, Question
from study.qa.data.settings import PATH_KEYS, DataSettings
from study.qa.data.splits import overlap_notes, subset
from study.support.files import build_once, cache_folder, content_digest, digest, pinned
from study.support.gc_pause import uncollected

READERS: dict[str, ModuleType] = {
    "demo": demo,
    "files": own,
    "wikiqa": wikiqa,
    "trecqa": trecqa,
    "trecqa-raw": trecqa,
    "semeval2015": semeval,
    "semeval2016": semeval,
    "stackexchange": stackexchange,
    "wikisql": wikisql,
    "squad": squad,
    "triviaqa": triviaqa,
}
SLOW_SECONDS = 1.0  # a corpus that took longer to read is kept in the cache

_first_digest = pinned(content_digest)  # once a study: TriviaQA's half a million files take seconds


def fingerprint(settings: DataSettings) -> str:
    """A hash of the questions that `load` returns.

    It stands for the files and the readers' code alike, so an edit to either retrains only where it changes
    a question. The hash is kept in the cache, so that the files need not be parsed again for it.
    """
    files = READERS[settings.name].locate(settings)
    content = _files_digest(files)

    def write(draft: Path) -> None:
        corpus = _load(settings, tuple(files.items()), content)
        hashed = hashlib.sha256(corpus.task.encode())
        for line in _lines(corpus):
            hashed.update(line.encode())
        (draft / "questions").write_text(hashed.hexdigest()[:20])

    key = _cache_key(settings, files, content)
    return (build_once(cache_folder() / "digests" / key, write) / "questions").read_text()


def load(settings: DataSettings) -> Corpus:
    """Train, dev and test questions, none of the three empty. Read again only when a file changes."""
    files = READERS[settings.name].locate(settings)
    return _load(settings, tuple(files.items()), _files_digest(files))


def _files_digest(files: Mapping[str, Path], look: Callable[[Path], str] = _first_digest) -> str:
    try:
        return digest({role: look(path) for role, path in files.items()})
    except OSError as error:
        raise StudyError(f"{error.filename}: {error.strerror}") from None


@cache
def _readers_code() -> list[str]:
    return [content_digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))]


def _cache_key(settings: DataSettings, files: Mapping[str, Path], content: str) -> str:
    names = [path.name for path in files.values()]  # they choose the format, and notes mention them
    return digest([content, _readers_code(), names, settings.model_dump(exclude=set(PATH_KEYS))])


@lru_cache(maxsize=16)
@uncollected()  # the garbage collector would scan millions of rows again and again
def _load(settings: DataSettings, files: tuple[tuple[str, Path], ...], content: str) -> Corpus:
    saved = cache_folder() / "corpora" / _cache_key(settings, dict(files), content)
    if saved.exists():
        return _restore(saved / "corpus.json")
    started = time.process_time()
    corpus = _finish(READERS[settings.name].read(dict(files), settings), settings, dict(files))
    if _files_digest(dict(files), content_digest) != content:
        names = ", ".join(path.name for _, path in files)
        raise StudyError(f"{names} changed while the study was running; run it again")
    if time.process_time() - started > SLOW_SECONDS:
        build_once(saved, lambda draft: _save(corpus, draft / "corpus.json"))
    return corpus


def _finish(corpus: Corpus, settings: DataSettings, files: Mapping[str, Path]) -> Corpus:
    splits, notes = {}, list(corpus.notes)
    for split in SPLITS:
        if not corpus.splits[split]:
            file = files.get(split) or next(iter(files.values()))
            raise StudyError(f"{file}: too few usable questions; none is left for {split}")
        splits[split] = tuple(subset(corpus.splits[split], settings.limit_of(split), lambda q: q.id))
    sizes = ", ".join(f"{len(questions):,} {split}" for split, questions in splits.items())
    remark = " (a seeded subset, by data.limit)" if settings.limit else ""
    notes.append(f"Questions used: {sizes}{remark}.")
    return Corpus(corpus.task, splits, (*notes, *overlap_notes(splits)))


def _lines(corpus: Corpus) -> Iterator[str]:
    """Each question with its split, as a line of JSON."""
    names = [field.name for field in fields(Question)]
    for split, questions in corpus.splits.items():
        for question in questions:
            yield json.dumps([split, *(getattr(question, name) for name in names)]) + "\n"


def _save(corpus: Corpus, path: Path) -> None:
    with path.open("w") as file:
        print(json.dumps([corpus.task, corpus.notes]), file=file)
        file.writelines(_lines(corpus))


def _restore(path: Path) -> Corpus:
    splits: dict[str, list[Question]] = {split: [] for split in SPLITS}
    with path.open() as file:
        task, notes = json.loads(next(file))
        for split, *row in map(json.loads, file):
            values: list = [tuple(value) if isinstance(value, list) else value for value in row]
            splits[split].append(Question(*values))
    return Corpus(task, {split: tuple(questions) for split, questions in splits.items()}, tuple(notes))
