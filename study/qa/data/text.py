"""Opening data files, so that whatever is wrong with one is said with its name."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast
from xml.etree.ElementTree import ParseError

from study.errors import StudyError


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error, ParseError) as error:
        raise StudyError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def open_text(path: Path, encoding: str = "utf-8-sig") -> Iterator[IO[str]]:
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding) as text:
        try:
            yield text
        except UnicodeDecodeError:
            file.seek(0)
            line = next(n for n, raw in enumerate(file, 1) if "\ufffd" in raw.decode(encoding, "replace"))
            name = encoding.removesuffix("-sig").upper()
            raise StudyError(
                f"{path}, line {line}: this is not {name} text; save the file as {name}"
            ) from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def opening(path: Path) -> str:
    """Enough of a file's start to tell how it is laid out."""
    with open_text(path) as file:
        return file.read(1 << 16)


def read_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    with open_text(path, encoding) as file:
        yield from ((number, line.removesuffix("\n")) for number, line in enumerate(file, 1) if line.strip())


def parse_json(text: str, path: Path, line: int = 1) -> Any:
    try:
        return json.loads(text, parse_float=str)  # an answer such as 1.50 keeps its spelling
    except json.JSONDecodeError as error:
        raise StudyError(f"{path}, line {line + error.lineno - 1}: bad JSON ({error.msg})") from None


@contextmanager
def laid_out_as(layout: str, where: object) -> Iterator[None]:
    """Report a field that is missing, or of the wrong kind, as a fault of the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        raise StudyError(f"{where}: not in the {layout} layout ({detail})") from None
