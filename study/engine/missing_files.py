"""What to tell a user whose run missed a file that the driver has."""

import os
import re
import shutil
from pathlib import Path

MISSING = re.compile(
    r"No such file|FileNotFoundError|not found|not exist|cannot open|can't open", re.IGNORECASE
)
QUOTED_OR_BARE = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'":,]*[/.][^\s'":,]*\w)""")


def advice(error: str, node: str, folder: Path) -> str:
    """To be added to the error. Relative paths start at `folder`."""
    lines = [line for line in error.splitlines()[-5:] if MISSING.search(line)][-1:]
    for name in ("".join(match) for line in lines for match in QUOTED_OR_BARE.findall(line)):
        if shutil.which(name):
            continue  # the program that complains
        if os.path.exists(folder / name):  # noqa: PTH110  # pathlib raises where a text is too long for a name
            path = os.path.relpath(folder / name, folder)
            return (
                f"; {name} is on the driver, and was not sent to {node}. To send it, add "
                f"`inputs: {{data: {path}}}` to the spec, and open it as {path} or context.inputs['data']"
                + (". Or put it at the same path on every node" if Path(name).is_absolute() else "")
            )
    return ""
