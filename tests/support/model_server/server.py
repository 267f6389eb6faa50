"""The HTTP side: routes a request to its protocol, asks the script, and writes the answer."""

import json
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from . import chat_api, gemini_api, messages_api, responses_api, rules
from .cache import PromptCache
from .script import COUNTED, Fail, Say

PROTOCOLS = {
    "/messages": messages_api,
    "/chat/completions": chat_api,
    "/responses": responses_api,
    ":generateContent": gemini_api,
    ":streamGenerateContent": gemini_api,
}
TOKEN_COUNTERS = ("/count_tokens", ":countTokens")


class ModelServer:
    """Serves every protocol under `url`, with or without `/v1`.

    A request that the real service would refuse gets its 400, is listed in `refusals`, and never
    reaches the script.

    What a script raises is raised again when the server closes, so an assertion in one counts.
    """

    def __init__(self, script=lambda request: "ok"):
        self.script = script
        self.requests = []
        self.paths = []
        self.script_errors = []
        self.refusals = []
        self._cache = PromptCache()
        # By the id of each call that came with it.
        self._reasoning = {}
        self.closing = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self.script_errors:
            raise self.script_errors[0]

    def answer(self, request):
        if refusal := next(rules.broken(request, self._reasoning), None):
            self.refusals.append(refusal)
            return Fail(400, refusal)
        self.requests.append(request)
        try:
            answer = self.script(request)
        except Exception as error:
            self.script_errors.append(error)
            return Fail(400, f"the script raised {error!r}")
        if not isinstance(answer, Say):
            return Say(answer) if isinstance(answer, str) else answer
        if answer.reasoning is not None:
            self._reasoning.update((call.id, answer.reasoning) for call in answer.calls)
        counted = answer.usage == COUNTED
        return replace(answer, usage=self._cache.count(request)) if counted else answer


class _Http(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        # Clients that were timed out or stopped early hang up at any moment.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._send_json(404, {"error": {"message": f"no such path: {self.path}"}})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.model.paths.append(self.path)
        path = urlsplit(self.path).path
        protocol = next((api for end, api in PROTOCOLS.items() if path.endswith(end)), None)
        if path.endswith(TOKEN_COUNTERS):
            self._send_json(200, {"input_tokens": len(raw) // 4, "totalTokens": len(raw) // 4})
        elif protocol is None:
            self.do_GET()
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self._reply(protocol, protocol.read(path, headers, json.loads(raw)))

    def _reply(self, protocol, request):
        model = self.server.model
        answer = model.answer(request)
        if isinstance(answer, Say):
            model.closing.wait(answer.delay)
            self._send(200, *_encode(protocol, request, answer), answer.headers)
        elif answer.half_body:
            self._send(200, *_encode(protocol, request, Say("cut off")), half=True)
            self.close_connection = True
        elif answer.hang or answer.drop:
            model.closing.wait(None if answer.hang else 0)
            self.close_connection = True
        else:
            body = protocol.error(answer)
            body["error"] |= answer.fields
            self._send_json(answer.status, body, answer.headers)

    def _send_json(self, status, value, headers=None):
        self._send(status, "application/json", json.dumps(value).encode(), headers)

    def _send(self, status, content_type, body, headers=None, half=False):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if half else body)


def _encode(protocol, request, say):
    request = replace(request, model=say.model or request.model)
    if not request.streamed:
        return "application/json", json.dumps(protocol.whole(request, say)).encode()
    return "text/event-stream", "".join(map(_event, protocol.events(request, say))).encode()


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
