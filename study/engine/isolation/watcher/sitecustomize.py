"""Python imports this at its start, wherever it finds it on PYTHONPATH. So every Python of a run is watched."""

import importlib.machinery
import importlib.util
import json
import os
import sys


def _load_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _load_the_hidden_sitecustomize()
    import study_watcher

    settings = json.loads(os.environ.get(study_watcher.VARIABLE, "{}"))
    if settings and os.path.exists(os.path.dirname(settings["log"])):
        study_watcher.watch(settings)
