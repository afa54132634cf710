"""From the watcher's notes and the working copy's access times to what a run touched."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from study.engine.isolation.working_copy import Traces
from study.store.events import Accesses
from study.support.libraries import providers


def accesses_of(logs: Sequence[Path], traces: Traces, roots: Sequence[str]) -> Accesses:
    """`roots` hold copies of the project, below which a path stands for the driver's."""
    found, imported = Accesses(), set()
    for kind, path in _notes(logs):
        original = next((path[len(root) :] for root in roots if path.startswith(f"{root}/")), path)
        if kind == "imported":
            site, _, module = path.rpartition("/")
            imported.add((site, module))
        elif kind != "read" or original not in found.written:  # what a run reads back is its own
            getattr(found, kind).add(original)
    # Native code may have written what Python then read back.
    found.read -= {name for name in found.read & traces.written if not Path(name).exists()}
    found.read |= traces.read
    found.written |= traces.written
    ours = {str(Path(folder).resolve()) for folder in sys.path}
    for name, (version, site) in providers(imported).items():
        found.libraries[name] = version, "" if str(Path(site).resolve()) in ours else site
    return found


def _notes(logs: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for log in logs:
        lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
        yield from json.loads(b"[" + b",".join(lines) + b"]")
