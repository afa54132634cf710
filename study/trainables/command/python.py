"""What a command line says about the Python code that it starts."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

OUR_NAMES = ("python", "python3", f"python3.{sys.version_info.minor}")
TAKES_A_MODULE = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|uv")
LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch")


@dataclass(frozen=True)
class Script:
    """`python FILE ...` or `python -m MODULE ...`, which a fork of this process can run."""

    target: str
    is_module: bool
    arguments: Sequence[str]


def is_our_python(program: str) -> bool:
    """Links are not followed: every virtual environment's python leads to the same file."""
    path = Path(program)
    return program in OUR_NAMES or (path.name in OUR_NAMES and path.parent == Path(sys.executable).parent)


def script_of(words: Sequence[str]) -> Script | None:
    """None where the command needs an interpreter of its own, as with -O or -X."""
    program, *rest = words
    while rest and re.fullmatch("-[uB]+", rest[0]):
        rest.pop(0)
    match rest:
        case ["-m", module, *arguments] if is_our_python(program):
            return Script(module, True, arguments)
        case [file, *arguments] if is_our_python(program) and file.endswith(".py") and file[0] != "-":
            return Script(file, False, arguments)
    return None


def entry_points(words: Sequence[str], folder: Path) -> list[str]:
    """The .py files among the words, and the module that a Python or a launcher is given with -m."""
    found = []
    takes_a_module = False
    for previous, word in zip(["", *words], words, strict=False):
        if word.endswith(".py") and (file := folder / Path(word).expanduser()).is_file():
            found.append(str(file.resolve()))
            takes_a_module = False
        elif takes_a_module and previous in ("-m", "-um", "--module") and re.fullmatch(r"[\w.]+", word):
            takes_a_module = word in LAUNCHER_MODULES
            if not takes_a_module:
                found.append(word)
        elif TAKES_A_MODULE.fullmatch(Path(word).name):
            takes_a_module = True
    return found
