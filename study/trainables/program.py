"""A study's trainable, with the code and the files behind it, each read once."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.protocol import Entry, Location, Settings, Trainable
from study.spec.dotted import texts_in
from study.spec.schema import Metric
from study.store.events import Accesses
from study.store.records import Usage
from study.support import libraries
from study.support.files import content_digest, digest, local_copy
from study.trainables import loading, scanning, sources
from study.trainables.command import Command
from study.trainables.function import Function
from study.trainables.project import Project
from study.trainables.runs import Configuration
from study.trainables.sources import BUILT_IN, Code

SCRIPTS = (".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".yaml", ".yml")  # may name variables


class Program:
    def __init__(
        self,
        target: Entry | Command | Callable[..., Any],
        project: Project,
        inputs: Mapping[str, Location],
        preload: Sequence[str] = (),
        defaults: Mapping[str, str] | None = None,
        scoring: Mapping[str, Entry] | None = None,
        folds: int | None = None,
    ) -> None:
        """`defaults` are parameters, each with a value's digest, that leave an id as it is without them."""
        self.project, self.preload, self._defaults = project, preload, defaults or {}
        self.entry = target if isinstance(target, Entry) else None
        self.code: dict[str, Code] = {
            module: sources.module_code(module, project.folder) for module in preload
        }
        self._words: frozenset[str] = frozenset()  # of a function that has no file
        self._imports: frozenset[str] = frozenset()
        if isinstance(target, Entry):
            self.trainable, self._key = self._named(target), {"the trainable": Path(target).name}
        elif isinstance(target, Command):
            self.trainable, self._key = self._command(target), target.identity()
        else:
            self.trainable, self._key = (
                self._captured(target),
                {"the trainable": getattr(target, "__name__", "")},
            )
        self.scoring, self.folds = scoring or {}, folds
        for metric, entry in self.scoring.items():
            self.code[entry] = sources.own_code(entry, project.folder)
            self._key[f"scoring.{metric}"] = Path(entry).name
        if folds:
            self._key["folds"] = str(folds)
        self._digests = {name: value for code in self.code.values() for name, value in code.digests.items()}
        self.inputs = {name: local_copy(location) for name, location in inputs.items()}
        for name, path in self.inputs.items():
            if not path.exists():
                raise StudyError(f"inputs: {name}: {path} does not exist")
            project.note_state(path)
            self._key[f"input {name}"] = content_digest(path)
        self.named: set[Path] = set()  # by any configuration so far
        self._identified: dict[str, tuple[Settings, Mapping[str, str]]] = {}  # one example of each identity
        self._named_by = cache(project.named_by)
        self._variables_in = cache(lambda name: scanning.variables_in(name, project.content(name)))

    @property
    def is_built_in(self) -> bool:
        """The zoo with no model of the user's: it reads and writes only what its context names."""
        return self.code.keys() == {BUILT_IN} and not self.inputs

    @property
    def sources(self) -> dict[str, bytes]:
        return {name: source for code in self.code.values() for name, source in code.sources.items()}

    @property
    def roots(self) -> list[Path]:
        """The user's folders that go on `sys.path`."""
        found = (root for code in reversed(self.code.values()) for root in code.roots)
        return list(dict.fromkeys(root for root in found if not sources.is_installed(root)))

    def configure(self, settings: Settings, metric: Metric) -> Configuration:
        identity = self.trainable.identify(settings)
        self._identified.setdefault(digest(identity), (settings, identity))
        key = {**self._key, "metric": f"{metric.name} {metric.mode}", **identity}
        code = dict(self._digests)
        for name, value in settings.items():
            if isinstance(value, Entry):
                if value not in self.code:
                    self.code[value] = sources.snapshot(value, self.project.folder)
                code |= self.code[value].digests
                key[name] = self.project.name_of(value) if value.startswith("/") else value
            elif name not in self._defaults or self._defaults[name] != digest(value):
                key[name] = "a file" if isinstance(value, Location) else json.dumps(value)
        named = [path for word in self._possible_paths(settings) if (path := self._named_by(word))]
        named = [path for path in named if not any(str(path) in each.sources for each in self.code.values())]
        self.named.update(named)
        earlier = self.trainable.first_stage(settings)
        first_stage = self.configure(earlier, metric) if earlier else None
        if first_stage:
            key["first stage"] = first_stage.id
        return Configuration(settings, metric, key, code, named, first_stage, self.scoring, self.folds)

    def prepare(self, settings: Settings) -> dict[str, Path]:
        """What a run is given must be made from the data that its id stands for."""
        prepared = dict(self.trainable.prepare(settings))
        self.check_identity_unchanged()
        return prepared

    def freeze(self, store: Path) -> None:
        """Take the snapshot that runs start from."""
        if self.is_built_in:
            return
        trees = list(dict.fromkeys([self.project.folder, *self.roots]))
        own = {name: source for name, source in self.sources.items() if not sources.is_installed(Path(name))}
        for path in self.named:
            self.project.digest(self.project.name_of(path))
        self.project.freeze(store, trees, self.declared, own)
        for name, path in self.inputs.items():
            if content_digest(path) != self._key[f"input {name}"]:
                raise StudyError(f"{path} changed while the study was starting; run it again")

    @property
    def declared(self) -> list[Path]:
        """What other nodes must be sent, however large it is."""
        near = self.project.folder.parent
        return [*self.inputs.values(), *(path for path in self.named if path.is_relative_to(near))]

    def libraries(self, configurations: Sequence[Configuration]) -> list[str]:
        """What a node imports once for all runs."""
        if isinstance(self.trainable, Command) and not self.trainable.is_forked:
            return []
        asked = (name for each in configurations for name in self.trainable.libraries(each.settings))
        return sorted({*asked, *scanning.slow_imports(self._trees()), *scanning.forkable(self._imports)})

    def parameter_names(self) -> set[str]:
        return {*self._words, *(name for tree in self._trees() for name in scanning.parameter_names(tree))}

    @cached_property
    def variables(self) -> set[str]:
        """The environment variables that the code names."""
        found = {
            name for file, source in self.sources.items() for name in scanning.variables_in(file, source)
        }
        return found | scanning.variables_in(
            "", " ".join(f"${word}" for word in scanning.capitalised(self._words)).encode()
        )

    def usage(self, configuration: Configuration, accesses: Accesses, first_stage: str) -> Usage:
        """What a result depends on, from what its run was seen to touch."""
        in_the_id = self.inputs.values()
        accesses.read = {
            path
            for path in accesses.read - self.sources.keys()
            if not any(map(Path(path).is_relative_to, in_the_id))
        }
        files = self.project.dependencies(accesses, configuration.named) if self.project.snapshot else {}
        scripts = (name for name in files if name.lower().endswith(SCRIPTS))
        variables = self.variables.union(*map(self._variables_in, scripts))
        versions = {name: version for name, (version, _) in sorted(accesses.libraries.items())}
        folders = {name: folder for name, (_, folder) in accesses.libraries.items() if folder}
        ours = self.installed
        return Usage(
            code=dict(configuration.code),
            files=files,
            variables={name: variable_digest(name) for name in sorted(variables)},
            libraries=versions,
            library_folders=folders,
            driver_libraries={
                name: ours[name]
                for name in versions.keys() - folders
                if ours.get(name, versions[name]) != versions[name]
            },
            first_stage=first_stage,
        )

    @cached_property
    def installed(self) -> dict[str, str]:
        return libraries.installed()

    def check_identity_unchanged(self) -> None:
        for settings, before in self._identified.values():
            for name, now in self.trainable.identify(settings).items():
                if now != before.get(name):
                    raise StudyError(f"the {name} changed while the study was running; run it again")

    def check_inputs_unchanged(self) -> None:
        for path in self.inputs.values():
            if not path.exists() or self.project.has_changed(self.project.name_of(path)):
                raise StudyError(f"{path} changed while the study was running; run it again")

    def _named(self, entry: Entry) -> Trainable:
        if entry == BUILT_IN:
            self.code[entry] = sources.built_in_code()
            return loading.load(entry)
        self.code[entry] = code = sources.snapshot(entry, self.project.folder)
        if sources.is_plain_function(entry, code):
            return Function(entry)
        loading.forget(self.roots)
        sys.path[:0] = [root for root in map(str, self.roots) if root not in sys.path]
        try:
            found = loading.load(entry)
        except StudyError:
            raise
        except Exception as error:
            raise StudyError(f"cannot import {entry}: {type(error).__name__}: {error}") from error
        if not isinstance(found, Trainable) and not callable(found):
            raise StudyError(f"{entry} is not a function")
        return found if isinstance(found, Trainable) else Function(entry)

    def _command(self, command: Command) -> Trainable:
        for module in command.entry_points(self.project.folder):
            try:
                self.code[module] = sources.module_code(module, self.project.folder)
            except StudyError:
                if command.is_forked:  # else it may be written for, or installed in, another Python
                    raise
        return command

    def _captured(self, function: Callable[..., Any]) -> Trainable:
        from study.trainables.notebook import capture, changed_constants

        captured = capture(function)
        self._words, self._imports = captured.words, captured.imports
        code = sources.imported_code(sorted(captured.imports), self.project.folder)
        constants = changed_constants(code.sources)
        meaning = digest([captured.digest, {name: values.hex() for name, values in constants.items()}])
        self.code["the function"] = Code(code.sources, code.roots, {"the function": meaning, **code.digests})
        return Function("", captured.pickled, constants)

    def _possible_paths(self, settings: Settings) -> Iterator[str]:
        if isinstance(self.trainable, Command):
            yield from self.trainable.words(settings)
        else:
            yield from (text for key, text in texts_in(settings) if text and key.startswith("params."))

    def _trees(self) -> list[Any]:
        return [sources.parse(source, Path(name)) for name, source in self.sources.items()]


def variable_digest(name: str) -> str:
    return digest(os.environ[name])[:8] if name in os.environ else ""
