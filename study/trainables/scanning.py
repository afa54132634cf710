"""What a user's code names: environment variables, slow libraries, and the words for its parameters."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from study.support.masking import is_secret
from study.trainables.sources import imports_in

# Slow to import, and safe to fork from: none starts a thread pool or a GPU at import, as JAX and TensorFlow do.
FORKABLE = frozenset(
    [
        "accelerate",
        "datasets",
        "einops",
        "gymnasium",
        "hydra",
        "lightning",
        "matplotlib",
        "numpy",
        "omegaconf",
        "pandas",
        "peft",
        "PIL",
        "pytorch_lightning",
        "scipy",
        "sklearn",
        "timm",
        "torch",
        "torchaudio",
        "torchmetrics",
        "torchvision",
        "transformers",
    ]
)
# They tell where a run trains or who started it, and would retrain everything in each new terminal.
_OF_THE_PLACE = re.compile(
    r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES|(LOCAL_|NODE_|GLOBAL_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|_"
    r"|JOB_ID|(SLURM|PBS|LSB|SGE|RAY|NCCL|GLOO|SSH|XDG|LC|STUDY)_\w+|HOME|(OLD)?PWD|USER|LOGNAME|HOST(NAME)?|TE?MP(DIR)?|(PYTHON)?PATH"
    r"|LD_LIBRARY_PATH|SHELL|SHLVL|TERM|COLUMNS|LINES|LANG|DISPLAY|TMUX\w*|VIRTUAL_ENV|CONDA_\w+"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_SETS_VARIABLES = re.compile(r"environ\[[^]]+\] =|environ\.(setdefault|update)\(|putenv\(|load_dotenv\(")
_NAMES_A_VARIABLE = re.compile(
    r"""(?:\$\{?|oc\.env:\s*|getenv\(\s*["']|ENV[\[{]["']?|process\.env\.)([A-Za-z_]\w*)"""
)


def variables_in(name: str, content: bytes) -> set[str]:
    """The environment variables that a script or a configuration file may read."""
    if name.endswith(".py"):
        found = set(_variables_in_python(content))
    else:
        found = set(_NAMES_A_VARIABLE.findall(content.decode(errors="replace")))
    return {
        variable
        for variable in found
        if not _OF_THE_PLACE.fullmatch(variable) and not is_secret(variable, "x" * 40)
    }


def slow_imports(trees: Sequence[ast.Module]) -> list[str]:
    """What may be imported ahead of the code. Nothing, if the code sets variables for a library to find."""
    if any(map(_sets_variables_before_importing, trees)):
        return []
    return forkable(name for tree in trees for name in imports_in(tree))


def forkable(imports: Iterable[str]) -> list[str]:
    names = {
        name for name in imports if name.partition(".")[0] in FORKABLE and not name.endswith(("*", "pyplot"))
    }
    if any(name.partition(".")[0] == "torch" for name in names):
        names.add(
            "torch._dynamo"
        )  # an optimizer imports it when it is made, which takes as long as torch itself
    return sorted(names)


def parameter_names(tree: ast.AST) -> Iterator[str]:
    """The names by which code could take a parameter. A local variable is none of them."""
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)):
                yield from re.findall(r"[\w-]+", text)
            case ast.Attribute(attr=name) | ast.arg(arg=name) | ast.keyword(arg=str(name)):
                yield name
            case ast.ClassDef(body=body):
                fields = (line for line in body if isinstance(line, ast.Assign | ast.AnnAssign))
                yield from (
                    each.id for line in fields for each in ast.walk(line) if isinstance(each, ast.Name)
                )


def capitalised(texts: Iterable[object]) -> Iterator[str]:
    return (text for text in texts if isinstance(text, str) and _VARIABLE.fullmatch(text))


def _variables_in_python(content: bytes) -> Iterator[str]:
    """Any text in capitals counts, as a name often reaches os.environ through a constant or a helper."""
    if not re.search(rb"environ|getenv|expandvars", content):
        return
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except SyntaxError, ValueError:
        return
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    yield from capitalised(texts)
    yield from (name for text in texts for name in _NAMES_A_VARIABLE.findall(text))
    yield from re.findall(
        r"""(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)""", content.decode(errors="replace")
    )


def _sets_variables_before_importing(tree: ast.Module) -> bool:
    """A module that only sets variables counts too: it is imported ahead of the libraries for that purpose."""
    statements = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    setters = [node for node in statements if _SETS_VARIABLES.search(ast.unparse(node))]
    if not setters:
        return False
    earlier = {
        name.partition(".")[0]
        for node in statements
        if node.lineno < setters[0].lineno
        for name in imports_in(node)
    }
    everywhere = {name.partition(".")[0] for name in imports_in(tree)}
    return not earlier & FORKABLE or bool((everywhere - earlier) & FORKABLE)
