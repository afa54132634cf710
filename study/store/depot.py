"""How a worker's checkpoints and artifacts reach the store and come back, however large they are.

A worker that can use the storage does so itself. Any other hands them, chunk by chunk, to the driver's `Porter`.
"""

import logging
import os
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from study.errors import StudyError
from study.store.events import Attachment
from study.store.filesystem import ABANDONED_SECONDS, CHUNK_BYTES, Folder
from study.store.runs import unpacked
from study.support.filesystem import explained


class Relay(Protocol):
    def ask[T](self, method: Callable[..., T], *arguments: Any) -> T:
        """Call a method of the driver's `Porter`."""


@dataclass
class Depot:
    """The store, as a worker sees it. A `StudyError` means that not even the driver can help."""

    url: str
    relay: Relay | None = None  # none where the worker is sure to be on the driver's machine

    def put(self, file: Path, name: str, proceed: Callable[[], None] = lambda: None) -> Attachment:
        """`proceed` is called between chunks, and may raise `GivenUp` to give the upload up."""

        def stream(relay: Relay) -> None:
            try:
                with file.open("rb") as source:
                    while chunk := source.read(CHUNK_BYTES):
                        proceed()
                        relay.ask(Porter.receive, name, source.tell() - len(chunk), chunk)
                relay.ask(Porter.store, name)
            finally:
                relay.ask(Porter.drop, name)

        self._transfer(lambda folder: folder.upload(name, file, proceed), stream)
        return Attachment(name.rpartition("/")[2], file.stat().st_size)

    def get(self, name: str, file: Path) -> None:
        """What is missing arrives as an empty file."""

        def stream(relay: Relay) -> None:
            with file.open("wb") as target:
                for offset in range(0, relay.ask(Porter.size, name), CHUNK_BYTES):
                    target.write(relay.ask(Porter.send, name, offset))

        self._transfer(lambda folder: folder.download(name, file), stream)

    def artifacts(self, name: str) -> Path:
        """A local folder with the files of this archive."""
        return unpacked(name, self.get, self._set_aside)

    def _set_aside(self, name: str) -> None:
        if self.relay:
            self.relay.ask(Porter.set_aside, name)
        else:
            Folder(self.url).set_aside(name)

    def _transfer(self, directly: Callable[[Folder], None], stream: Callable[[Relay], None]) -> None:
        """Only the driver waits out an outage, and its rights may go further than ours."""
        if self.relay is None:
            directly(Folder(self.url))
        elif not (self._reaches_storage and self._succeeds(directly, self.relay)):
            stream(self.relay)

    def _succeeds(self, directly: Callable[[Folder], None], relay: Relay) -> bool:
        try:
            directly(Folder(self.url))
        except StudyError as error:
            relay.ask(Porter.note_detour, socket.gethostname(), str(error))
            return False
        return True

    @cached_property
    def _reaches_storage(self) -> bool:
        """The same path may be another disk here, even one with a copy of the store. Only a fresh file can tell."""
        assert self.relay
        probe = f"unfinished/probe.{uuid.uuid4().hex}.zip"
        try:
            if self.relay.ask(Porter.leave_probe, probe) != _access(self.url):
                obstacle = "its S3 endpoint is not the driver's"
            else:
                obstacle = "" if Folder(self.url).read(probe) else "it does not see the driver's files"
        except StudyError as error:
            obstacle = str(error)
        self.relay.ask(Porter.remove_probe, probe)
        if obstacle:
            self.relay.ask(Porter.note_detour, socket.gethostname(), obstacle)
        return not obstacle


class Porter:
    """On the driver, for workers that cannot use the storage. An upload gathers in `spool` until it is whole."""

    def __init__(self, folder: Folder, spool: Path) -> None:
        self.folder, self.spool = folder, spool
        self._has_warned = False

    def leave_probe(self, name: str) -> object:
        self.folder.write(name, b"probe")
        return _access(self.folder.url)

    def remove_probe(self, name: str) -> None:
        self.folder.remove([name])

    def note_detour(self, node: str, obstacle: str) -> None:
        """A folder that only the driver sees is nothing to warn of."""
        if not self.folder.is_local and not self._has_warned:
            self._has_warned = True
            logging.getLogger("study").warning(
                "Checkpoints and artifacts of %s pass through the driver: %s", node, obstacle
            )

    def receive(self, name: str, offset: int, chunk: bytes) -> None:
        if not offset:
            self._drop_abandoned()
        with explained(str(self.spool)), self._spooled(name).open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(chunk)

    def store(self, name: str) -> None:
        self.folder.upload(name, self._spooled(name))

    def drop(self, name: str) -> None:
        self._spooled(name).unlink(missing_ok=True)

    def set_aside(self, name: str) -> None:
        self.folder.set_aside(name)

    def size(self, name: str) -> int:
        return self.folder.size(name)

    def send(self, name: str, offset: int) -> bytes:
        return self.folder.read(name, offset, offset + CHUNK_BYTES) or b""

    def _spooled(self, name: str) -> Path:
        return self.spool / name.replace("/", "-")

    def _drop_abandoned(self) -> None:
        """What workers were sending when they died."""
        for file in self.spool.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > ABANDONED_SECONDS:
                    file.unlink()


def _access(url: str) -> object:
    """Must equal the driver's. It could not replace another user's files, and another server is not to be asked."""
    if "://" not in url:
        return os.getuid()
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
