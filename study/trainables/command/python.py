"""What a command line says about the Python code that it starts."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from study.trainables.sources import is_local

OUR_NAMES = ("python", "python3", f"python3.{sys.version_info.minor}")
TAKES_A_MODULE = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|uv")
SETS_A_VARIABLE = re.compile(r"environ(\[.*\] *=[^=]|\.setdefault|\.update)|putenv\(|load_dotenv\(")
LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch")


@dataclass(frozen=True)
class Script:
    """`python FILE ...` or `python -m MODULE ...`, which a fork of this process can run."""

    target: str
    is_module: bool
    arguments: Sequence[str]

    @property
    def file(self) -> Path:
        return Path(self.target.replace(".", "/") + ".py" if self.is_module else self.target)

    @property
    def import_folder(self) -> Path:
        return Path.cwd() if self.is_module else self.file.resolve().parent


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


def can_be_forked(script: Script) -> bool:
    """False where the modules that this process has loaded would change what the script does."""
    if not script.file.is_file():
        return script.is_module  # a missing file is for python to report
    return not _hides_a_loaded_module(script.import_folder) and not _configures_its_imports(script.file)


def _hides_a_loaded_module(folder: Path) -> bool:
    """A user's datasets.py, say, where the library of that name is loaded."""
    # Listing the folder would be quicker, but would make the run depend on every name in it.
    for name in [name for name in sys.modules if "." not in name and name != "__main__"]:
        if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file():
            is_preloaded_by_the_user = is_local(getattr(sys.modules[name], "__file__", None) or "")
            if not is_preloaded_by_the_user:
                return True
    return False


def _configures_its_imports(file: Path) -> bool:
    """Whether it sets an environment variable above an import, as with OMP_NUM_THREADS or HF_HOME."""
    source = file.read_text(errors="replace")
    setting = SETS_A_VARIABLE.search(source)
    return bool(setting and re.search(r"^(import|from) ", source[setting.end() :], re.MULTILINE))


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
