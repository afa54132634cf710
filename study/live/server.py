"""The server of `study watch`. It answers from memory: no request names a file."""

import mimetypes
import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from study.errors import StudyError
from study.live.observer import Observer
from study.live.pages import Pages
from study.support.masking import masked_text

# Another site can point a name of its own at 127.0.0.1. Any port will do, as a tunnel may change it.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
TEXT = "text/plain"


class Server(ThreadingHTTPServer):
    def __init__(self, study: Observer, port: int = 0) -> None:
        self.pages = Pages(study)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise StudyError(f"--port: cannot listen on {port}: {error}") from None


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        if not OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, b"Open this page as 127.0.0.1 or localhost.")
            return
        try:
            content, kind = self._content(self.path.partition("?")[0])
        except StudyError as error:
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, masked_text(str(error)).encode())
            return
        if content is None:
            self._send(HTTPStatus.NOT_FOUND, b"The study has no such page.")
        else:
            self._send(HTTPStatus.OK, content, kind)

    def log_message(self, format: str, *args: Any) -> None:
        """The page asks every second."""

    def _content(self, path: str) -> tuple[bytes | None, str]:
        pages = self.server.pages
        if path in ("/", "/index.html"):
            return pages.overview(), "text/html"
        if match := re.fullmatch(r"/logs/(\w+)", path):
            return pages.log(match[1]), TEXT
        if path.startswith("/report/"):
            return pages.report_file(path.removeprefix("/report/")), mimetypes.guess_type(path)[0] or TEXT
        return None, TEXT

    def _send(self, code: HTTPStatus, content: bytes, kind: str = TEXT) -> None:
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(code)
            self.send_header("Content-Type", f"{kind}; charset=utf-8" if kind.startswith("text/") else kind)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.send_header("Content-Security-Policy", "frame-ancestors 'self'")
            self.end_headers()
            self.wfile.write(content)
