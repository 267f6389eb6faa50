"""Serves a review's page on this machine, and takes in its answers."""

import os
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import msgspec

from liftcheck.diagnostics import LiftcheckError, UsageError
from liftcheck.model.content import digest
from liftcheck.review import BlindReview
from liftcheck.review.answers import MOST_BYTES

_HOST = "127.0.0.1"
# Below the ports that the system hands out, and above those that browsers refuse.
_PORTS = range(20_000, 30_000)
_PORTS_TRIED = 20


def listen(review: BlindReview, port: int | None) -> ThreadingHTTPServer:
    """Starts listening on the port or, for None, on a usual one that is free. Port 0 is any."""
    handler = partial(_Handler, review, review.page(served=True))
    # The same for every run, so that a page's answers find the server again.
    usual = _PORTS[int(digest(os.fsencode(review.store_folder.resolve())), 16) % len(_PORTS)]
    ports = range(usual, usual + _PORTS_TRIED) if port is None else [port]
    for port in ports:
        try:
            return ThreadingHTTPServer((_HOST, port), handler)
        except (OSError, OverflowError) as error:
            cause = error
    raise UsageError(f"cannot listen on {_HOST}:{ports[0]}: {cause}", "choose another --port")


def _is_another_user(client_port: int, server_port: int) -> bool:
    """Whether a connection comes from another account of this machine. Only Linux tells."""
    owners = {}
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text(encoding="ascii").splitlines()[1:]:
            _, near, far, *_, user, _, inode = row.split()[:10]
            # A socket that its program has closed has no inode, and is listed as root's.
            if inode != "0":
                owners[int(near[-4:], 16), int(far[-4:], 16)] = int(user)
    # Root can read the store anyway, and runs the relay from a browser on Windows into WSL.
    return bool(owners) and owners.get((client_port, server_port)) not in (os.geteuid(), 0)


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, review: BlindReview, page: str, *arguments: Any) -> None:
        self._review, self._page = review, page
        super().__init__(*arguments)

    def do_GET(self) -> None:
        self._respond()

    def do_POST(self) -> None:
        self._respond()

    def log_message(self, format: str, *arguments: Any) -> None:
        """Logs nothing, as the terminal is kept for the address and the tally."""

    def _respond(self) -> None:
        try:
            self._route()
        except UsageError as error:
            self._send(HTTPStatus.BAD_REQUEST, error.message)
        except LiftcheckError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, error.message)
        except ConnectionError:
            pass  # The page was closed or reloaded; it sends its answers again.

    def _route(self) -> None:
        path, _, query = self.path.partition("?")
        if _is_another_user(self.client_address[1], self.connection.getsockname()[1]):
            self._send(HTTPStatus.FORBIDDEN, "only the user who started this review may open it")
        elif not self._from_own_page():
            self._send(HTTPStatus.FORBIDDEN, "only the review's own page may use this server")
        elif (self.command, path) == ("GET", "/"):
            self._send(HTTPStatus.OK, self._page, "text/html")
        elif (self.command, path) == ("GET", "/answers"):
            answers = self._review.answers_of(parse_qs(query).get("reviewer", [""])[0])
            self._send(HTTPStatus.OK, msgspec.json.encode(answers).decode(), "application/json")
        elif (self.command, path) == ("POST", "/answers"):
            self._save()
        else:
            self._send(HTTPStatus.NOT_FOUND, "not found")

    def _from_own_page(self) -> bool:
        # Another site can point its own name at this address, or post here from its own origin.
        host = self.headers.get("Host", "")
        is_local = host.partition(":")[0].lower() in (_HOST, "localhost")
        return is_local and self.headers.get("Origin", f"http://{host}") == f"http://{host}"

    def _save(self) -> None:
        length = self.headers.get("Content-Length", "")
        # A form on another site cannot send this type.
        if self.headers.get_content_type() != "application/json":
            self._send(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send application/json")
        elif not length.isdecimal() or float(length) > MOST_BYTES:
            self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"send at most {MOST_BYTES} bytes")
        else:
            self._review.save(self.rfile.read(int(length)))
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
