"""A study's tables as one HTML page, with LaTeX, Markdown, CSV, PDF and SVG beside it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from study.report.page import write_report
    from study.report.terminal import print_gains

__all__ = ["print_gains", "write_report"]
_MODULES = {"print_gains": "terminal", "write_report": "page"}


def __getattr__(name: str) -> Any:
    # pandas and seaborn take a second to import, which `--help` should not pay.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
