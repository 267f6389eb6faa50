"""Serves the review page on this machine, and takes its answers as they are given."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import Struct

from liftcheck.diagnostics import LiftcheckError, UsageError
from liftcheck.model.review import PairAnswer
from liftcheck.review.answers import MOST_BYTES

HOST = "127.0.0.1"


class Desk(Struct, frozen=True):
    """What the server hands out and takes in. It never learns which output is which."""

    page: str
    answers_of: Callable[[str], dict[str, PairAnswer]]
    take: Callable[[bytes], None]


def listen(desk: Desk, port: int) -> ThreadingHTTPServer:
    """Port 0 takes any that is free."""
    try:
        return ThreadingHTTPServer((HOST, port), partial(_Handler, desk))
    except (OSError, OverflowError) as error:
        hint = "choose another --port, or leave it out"
        raise UsageError(f"cannot listen on {HOST}:{port}: {error}", hint) from error


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, desk: Desk, *arguments: Any) -> None:
        self._desk = desk
        super().__init__(*arguments)

    def do_GET(self) -> None:
        self._respond(self._get)

    def do_POST(self) -> None:
        self._respond(self._post)

    def log_message(self, format: str, *arguments: Any) -> None:
        """The terminal is kept for the address and the tally."""

    def _respond(self, handle: Callable[[], None]) -> None:
        if not self._from_own_page():
            self._send(HTTPStatus.FORBIDDEN, "only the review's own page may use this server")
            return
        try:
            handle()
        except UsageError as error:
            self._send(HTTPStatus.BAD_REQUEST, error.message)
        except LiftcheckError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, error.message)
        except ConnectionError:
            pass  # The page was closed or reloaded; it sends its answers again.

    def _from_own_page(self) -> bool:
        # Another site can point its own name at this address, or post here from its own origin.
        host = self.headers.get("Host", "")
        is_local = host.partition(":")[0].lower() in (HOST, "localhost")
        return is_local and self.headers.get("Origin", f"http://{host}") == f"http://{host}"

    def _get(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/":
            self._send(HTTPStatus.OK, self._desk.page, "text/html")
        elif path == "/answers":
            answers = self._desk.answers_of(parse_qs(query).get("reviewer", [""])[0])
            self._send(HTTPStatus.OK, msgspec.json.encode(answers).decode(), "application/json")
        else:
            self._send(HTTPStatus.NOT_FOUND, "not found")

    def _post(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != "/answers":
            self._send(HTTPStatus.NOT_FOUND, "not found")
        # A form on another site cannot send this type.
        elif self.headers.get_content_type() != "application/json":
            self._send(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send application/json")
        elif not length.isdecimal() or float(length) > MOST_BYTES:
            self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"send at most {MOST_BYTES} bytes")
        else:
            self._desk.take(self.rfile.read(int(length)))
            self._send(HTTPStatus.OK, "saved")

    def _send(self, status: HTTPStatus, text: str, media_type: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)
