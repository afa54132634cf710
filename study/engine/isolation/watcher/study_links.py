"""Turning a working copy's links to the user's files into files and folders of the run's own."""

from __future__ import annotations

import os
import shutil
import time

JUST_NOW_SECONDS = 0.05  # a look at a folder just before writing to it, as by os.makedirs, is no reading


def link(target: str, place: str) -> None:
    """With times of zero, which show that we made it and that nothing has followed it yet."""
    os.symlink(target, place)
    os.utime(place, (0, 0), follow_symlinks=False)


def make_private(root: str, path: str, with_content: bool = True) -> list[str]:
    """Replace each link on the way from `root` to `path`. Returns the folders that had been read through theirs."""
    place, followed = root, []
    for part in path[len(root) + 1 :].split("/"):
        place = os.path.join(place, part)
        if not os.path.islink(place):
            continue
        first_followed, target = os.lstat(place).st_atime, os.readlink(place)
        if not target.startswith("/") or target.startswith(root + "/"):
            continue
        os.unlink(place)
        if os.path.isdir(target):
            if 0 < first_followed < time.time() - JUST_NOW_SECONDS:
                followed.append(place)
            os.mkdir(place)
            for name in os.listdir(target):
                link(os.path.join(target, name), os.path.join(place, name))
        elif with_content and os.path.isfile(target):
            shutil.copy2(target, place)
    return followed


def make_walkable(root: str, top: str) -> None:
    """os.walk and rglob enter no link, so what is a folder in the project must be one here."""
    if not os.path.realpath(top).startswith(root + "/"):
        return  # it is in the user's own folder already
    for folder, names, _ in os.walk(top):
        for path in (os.path.join(folder, name) for name in names if not name.startswith(".")):
            is_ours = os.path.islink(path) and not os.path.islink(os.readlink(path))
            if is_ours and not os.path.exists(os.path.join(path, "pyvenv.cfg")):
                make_private(root, path)
