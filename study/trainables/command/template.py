"""A command with placeholders, split into words once and filled in for each run."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import expanduser
from typing import Any

from study.errors import SettingError, suggest
from study.spec.dotted import flatten, nest
from study.trainables.command.values import as_flags, as_overrides, as_word

Params = Mapping[str, Any]  # flat, by dotted name

NAME = r"[^\W\d][\w.-]*"
PLACEHOLDER = re.compile(
    rf"\{{(?P<escaped>\{{{NAME}\}})\}}"  # {{name}} stands for the text {name}
    rf"|\{{(?P<name>(?:flags|overrides):{NAME}|{NAME})\}}"
)
OF_THE_RUN = ("seed", "dir", "json")
OF_A_FOLD = ("fold", "folds")  # without `folds:` in the spec, these are names like any other
EXPANSIONS = {"flags": as_flags, "overrides": as_overrides}
QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
SHELL_SYNTAX = re.compile(r"(?<!\S)(?:\d?[<>]|[&|;#])\S*|&&|;(?!\S)|`|\$[({]?\w+[)}]?")


@dataclass(frozen=True)
class Template:
    words: tuple[str, ...]
    of_the_run: tuple[str, ...] = OF_THE_RUN

    @classmethod
    def parse(cls, command: str | Sequence[str], has_folds: bool = False) -> Template:
        words = _split(command) if isinstance(command, str) else list(command)
        if not words:
            raise SettingError("command", "is empty")
        if re.match(r"\w+=", words[0]):
            words.insert(0, "env")  # as a shell would, set the variables that come before the program
        for word in words:
            for name in placeholders(word):
                if _is_expansion(name) and word != f"{{{name}}}":
                    raise SettingError("command", f"{{{name}}} becomes several words, so it must stand alone")
        return cls(tuple(words), (*OF_THE_RUN, *OF_A_FOLD) if has_folds else OF_THE_RUN)

    @property
    def names(self) -> list[str]:
        return [name for word in self.words for name in placeholders(word)]

    def check(self, params: Params) -> None:
        """Each placeholder must have a value, and each parameter must reach the program."""
        passed: list[str] = []  # parameters or sections; "" stands for all
        for name in self.names:
            if name in self.of_the_run and name in params:
                raise SettingError(f"params.{name}", f"clashes with the command's own {{{name}}}; rename it")
            if name == "json":
                passed.append("")
            elif _is_expansion(name):
                part = name.partition(":")[2]
                if part and not _expanded(params, part):
                    raise SettingError("command", f"{{{name}}} needs parameters below params.{part}")
                passed.append(part)
            elif name not in self.of_the_run:
                check_is_parameter("command", name, params)
                passed.append(name)
        for key in params:
            if not any(not name or key == name or key.startswith(f"{name}.") for name in passed):
                raise SettingError(
                    f"params.{key}",
                    f"the command never passes it on; add {{{key}}}, {{flags}}, {{overrides}} or {{json}} to it",
                )

    def false_options(self, params: Params) -> list[str]:
        """The false parameters that go to the program as options, by their names there."""
        options = {name: params.get(name) for name in self.names}
        for kind, _, part in (name.partition(":") for name in self.names):
            if kind == "flags":
                options |= _expanded(params, part)
        return [name for name, value in options.items() if value is False]

    def fill(self, params: Params, of_the_run: Mapping[str, Any]) -> list[str]:
        return [filled for word in self.words for filled in _expand(word, params, of_the_run)]


def placeholders(text: str) -> list[str]:
    return [match["name"] for match in PLACEHOLDER.finditer(text) if match["name"]]


def fill_text(
    text: str, params: Params, of_the_run: Mapping[str, Any], quote: Callable[[str], str] = str
) -> str:
    def replacement(match: re.Match[str]) -> str:
        if name := match["name"]:
            return quote(as_word(of_the_run[name] if name in of_the_run else value_of(name, params)))
        return match["escaped"]

    return PLACEHOLDER.sub(replacement, text)


def check_is_parameter(key: str, name: str, params: Params) -> None:
    if name not in params and not section(params, name):
        known = [*params, *OF_THE_RUN, *EXPANSIONS]
        raise SettingError(
            key,
            f"{{{name}}} names no parameter; {suggest(name, known)} "
            f"(or give it a default under `params`; for the text itself, write {{{{{name}}}}})",
        )


def section(params: Params, name: str) -> dict[str, Any]:
    """The parameters below `name`, without that prefix."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): value for key, value in params.items() if key.startswith(prefix)}


def value_of(name: str, params: Params) -> Any:
    return params[name] if name in params else nest(section(params, name))


def _split(command: str) -> list[str]:
    command = command.replace("\\\n", " ")
    if found := SHELL_SYNTAX.search(QUOTED.sub("_", command)):
        raise SettingError(
            "command",
            f"{found[0]} needs a shell, and the command meets none; "
            "put it in a script and run that with bash, or quote it if the program is to see it as text",
        )
    try:
        return shlex.split(command)
    except ValueError as error:
        raise SettingError("command", str(error).lower()) from None


def _is_expansion(name: str) -> bool:
    return name.partition(":")[0] in EXPANSIONS


def _expanded(params: Params, part: str) -> Params:
    """What {flags:part} stands for. A spec keeps a mapping with dotted keys as one value, which is opened here."""
    opened = flatten(params)
    return section(opened, part) if part else opened


def _expand(word: str, params: Params, of_the_run: Mapping[str, Any]) -> Iterator[str]:
    whole = PLACEHOLDER.fullmatch(word)
    name = (whole and whole["name"]) or ""
    if _is_expansion(name):
        kind, _, part = name.partition(":")
        yield from EXPANSIONS[kind](_expanded(params, part))
    elif isinstance(params.get(name), list):
        yield from map(as_word, params[name])
    else:
        yield fill_text(expanduser(word), params, of_the_run)  # noqa: PTH111 (Path would also tidy the word)
