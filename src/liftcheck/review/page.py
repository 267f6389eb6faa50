"""The page that a reviewer gets, as a file or from a server on this machine.

It would be the same, byte for byte, with the arms swapped.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import Struct

from liftcheck import documents
from liftcheck.diagnostics import LiftcheckError, UsageError
from liftcheck.display import page, wording
from liftcheck.display.wording import visible
from liftcheck.documents import preview
from liftcheck.model.content import Json, digest
from liftcheck.model.review import ANSWERS_SCHEMA, NO_PREFERENCE, PairAnswer
from liftcheck.review.answers import MOST_BYTES
from liftcheck.review.excerpts import excerpt
from liftcheck.review.pairs import ArmOutput, Pair, Review

HOST = "127.0.0.1"

# Below the ports that the system hands out, and above those that browsers refuse.
_PORTS = range(20_000, 30_000)
_PORTS_TRIED = 20


def render(run: str, reviews: Sequence[Review], *, served: bool) -> str:
    pairs = {pair.id: _pair(pair, review) for review in reviews for pair in review.pairs}
    content = {
        "schema": ANSWERS_SCHEMA,
        "run": run,
        "id": _page_id(reviews),
        "served": served,
        "noPreference": NO_PREFERENCE,
        "pairs": [pairs[key] for key in sorted(pairs)],
    }
    return page.render(
        __package__,
        "review.html",
        connects=served,
        served=served,
        pairs=wording.count(len(pairs), "pair"),
        content=page.embedded_json(content),
    )


def _pair(pair: Pair, review: Review) -> Json:
    has_turns = any(output.shown.earlier for output in pair.outputs.values())
    return {
        "id": pair.id,
        "channel": visible(pair.case.context or ""),
        "history": visible(wording.history(pair.case)),
        # Where the outputs are conversations, each shows these in their place.
        "follow-ups": "" if has_turns else visible("\n".join(pair.case.follow_ups)),
        "request": visible(wording.request(pair.case)),
        "original": visible(pair.case.input or ""),
        "originalFiles": [
            {"path": path, "text": excerpt(text, _versions(path, pair))}
            for path, text in pair.originals.items()
        ],
        "questions": review.questions,
        "outputs": [_output(pair.outputs[key], pair) for key in sorted(pair.outputs)],
    }


def _output(output: ArmOutput, pair: Pair) -> Json:
    shown = output.shown
    files: dict[str, Json] = {path: {"state": "left as it was"} for path in pair.originals}
    files |= {documents.bulk_name(path) or path: {"state": "deleted"} for path in shown.deleted}
    files |= {path: {"state": "generated, not shown"} for path in shown.bulk}
    looks, paths = _looks(output, pair), output.shown_paths
    for own_path, path in paths.items():
        text = shown.files[path]
        others = [version for version in _versions(path, pair) if version != text]
        files[path] = {"text": excerpt(text, others or [pair.originals.get(path, "")])}
        if own_path in output.not_kept:
            files[path] = {"state": "too large to keep"}
        elif own_path in looks:
            files[path] |= msgspec.structs.asdict(looks[own_path])
    in_order = [{"path": path, **files[path]} for path in sorted(files)]
    return {"id": output.id, "earlier": shown.earlier, "text": shown.text, "files": in_order}


def _versions(path: str, pair: Pair) -> list[str]:
    """What each output that wrote this file made of it."""
    return [o.shown.files[path] for o in pair.outputs.values() if path in o.shown.files]


def _looks(output: ArmOutput, pair: Pair) -> dict[str, preview.Preview]:
    """By path, how the output's files look and are saved."""
    # A page or a saved file would show the name that its text hides.
    hides_words = any(
        side.mask.text(text) != text
        for side in pair.outputs.values()
        for text in side.made.files.values()
    )
    drawn = (file for file in output.work if not (hides_words and documents.has_pages(file.path)))
    previews = preview.previews(drawn, output.present)
    looks = {}
    for file in output.work:
        look = previews.get(file.path, preview.Preview(note="Only its text is shown."))
        if file.is_binary and not (look.images or look.note or documents.is_document(file.path)):
            size = wording.count(len(file.content), "byte")
            look = msgspec.structs.replace(look, note=f"{size} that are not text.")
        looks[visible(file.path)] = msgspec.structs.replace(look, save="") if hides_words else look
    return looks


def _page_id(reviews: Sequence[Review]) -> str:
    return digest(sorted({pair.id for review in reviews for pair in review.pairs}))


def usual_ports(store: Path) -> range:
    """The ports to try: the same for every run, so that a page's answers find the server again."""
    first = _PORTS[int(digest(os.fsencode(store.resolve())), 16) % len(_PORTS)]
    return range(first, first + _PORTS_TRIED)


class Routes(Struct, frozen=True):
    """What the server hands out and takes in. It never learns which output is which."""

    page: str
    answers_of: Callable[[str], dict[str, PairAnswer]]
    save: Callable[[bytes], None]


def listen(routes: Routes, ports: Sequence[int]) -> ThreadingHTTPServer:
    """Starts listening on the first of the ports that is free. Port 0 is any."""
    for port in ports:
        try:
            return ThreadingHTTPServer((HOST, port), partial(_Handler, routes))
        except (OSError, OverflowError) as error:
            cause = error
    raise UsageError(f"cannot listen on {HOST}:{ports[0]}: {cause}", "choose another --port")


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

    def __init__(self, routes: Routes, *arguments: Any) -> None:
        self._routes = routes
        super().__init__(*arguments)

    def do_GET(self) -> None:
        self._respond(self._get)

    def do_POST(self) -> None:
        self._respond(self._post)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Logs nothing, as the terminal is kept for the address and the tally."""

    def _respond(self, handle: Callable[[], None]) -> None:
        if _is_another_user(self.client_address[1], self.connection.getsockname()[1]):
            self._send(HTTPStatus.FORBIDDEN, "only the user who started this review may open it")
            return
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
            self._send(HTTPStatus.OK, self._routes.page, "text/html")
        elif path == "/answers":
            answers = self._routes.answers_of(parse_qs(query).get("reviewer", [""])[0])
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
            self._routes.save(self.rfile.read(int(length)))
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
