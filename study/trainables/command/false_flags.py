"""Catch a script that takes a false parameter for true, which would make its variant equal the baseline.

That happens where an option is on by default, since {flags} leaves a false one out, and with argparse's
`type=bool`, for which "false" is true.
"""

import argparse
import functools
from collections.abc import Sequence
from typing import Any


def refuse_if_parsed_as_true(names: Sequence[str]) -> None:
    """For the script's own process only: it changes argparse."""
    parse = argparse.ArgumentParser.parse_known_args

    @functools.wraps(parse)
    def checked(*arguments: Any, **options: Any) -> Any:
        namespace, unknown = parse(*arguments, **options)
        for name in names:
            if getattr(namespace, name.replace("-", "_"), None) is True:
                raise SystemExit(
                    f"The parameter {name} is false, but the script's arguments came out with it true. "
                    f"Make the parameter the script's own switch, such as no-{name}: true, "
                    f"or the text that it reads as false."
                )
        return namespace, unknown

    if names:
        argparse.ArgumentParser.parse_known_args = checked  # type: ignore[method-assign]
