"""What a reader needs to reproduce a study, and nothing that gives away its machine's folders."""

import platform
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from study.support import machine

LIBRARIES = ("ablation-study", "ray", "optuna")  # the driver's; each run notes those that it imported
_ABSOLUTE = re.compile(r"""(?<=["'])/[^"'\n]+/[^"'\n]+(?=["'])|(?<![\w:/.<])/(?:[\w.+@-]+/)+[\w.+@-]+""")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@cache
def commit(folder: Path) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = [
            "git",
            "describe",
            "--always",
            "--abbrev=12",
            "--dirty= with uncommitted changes",
            "--exclude=*",
        ]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5).stdout.strip()
    return ""


def hardware(nodes: Sequence[dict[str, float]]) -> str:
    def describe(node: dict[str, float]) -> str:
        kind = next((name.partition(":")[2] for name in node if name.startswith("accelerator_type:")), "")
        cores = f"{node.get('CPU', 0):g} cores"
        return f"{cores}, {node['GPU']:g} GPU {kind}".rstrip() if "GPU" in node else cores

    shapes = Counter(describe(node) for node in nodes or [dict[str, float](CPU=machine.cores())])
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    machines = "; ".join(
        f"{count} × ({shape})" if len(nodes) > 1 else shape for shape, count in shapes.items()
    )
    return f"{machines}; {model[1] if model else platform.machine()}, {platform.system()}"


def without_absolute_paths(text: str) -> str:
    """A path in the working folder becomes relative; any other keeps its last two names."""

    def shorten(match: re.Match[str]) -> str:
        path = Path(match[0])
        if "site-packages" in path.parts:
            return match[0].rpartition("site-packages/")[2]
        return (
            str(path.relative_to(Path.cwd()))
            if path.is_relative_to(Path.cwd())
            else "/".join(["…", *path.parts[-2:]])
        )

    return _ABSOLUTE.sub(shorten, text)
