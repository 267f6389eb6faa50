import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import liftcheck

hub = pytest.importorskip("huggingface_hub", reason="needs the local extra")
pytest.importorskip("mistralrs", reason="needs the local extra")

_CACHED = hub.try_to_load_from_cache("HuggingFaceTB/SmolLM2-360M-Instruct", "model.safetensors")
# The model samples, so the question has to be one that it gets right every time.
CASES = [{"id": "a", "prompt": "What is the capital of France?", "must_keep": ["Paris"]}]
FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
    "onnx/model.onnx",
)
COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves acme/tiny, whose files are all an empty JSON object."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        name = self.path.partition("/resolve/main/")[2]
        listing = {"id": "acme/tiny", "siblings": [{"rfilename": f, "size": 2} for f in FILES]}
        body = b"{}" if name else json.dumps(listing).encode()
        self.send_response(200 if "acme/tiny" in self.path else 404)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha1(b"blob 2\0{}").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.loopback_only
@pytest.mark.skipif(not isinstance(_CACHED, str), reason="`liftcheck demo` downloads the model")
def test_the_embedded_model_answers_with_no_network_once_it_is_cached(project, hub_server):
    done = project.liftcheck(
        "run", project.skill(CASES), "--agent=local", "--against=none", "--runs=1", "--json",
        env={"HF_ENDPOINT": hub_server.url},
    )  # fmt: skip

    assert done.json["arms"]["candidate"]["pass_rate"] == 1
    assert done.json["cost_usd"] == 0
    assert not hub_server.asked


def test_a_folder_that_holds_no_model_is_refused_with_what_it_lacks(project, trial):
    folder = project.write("model/config.json", {}).parent

    with pytest.raises(liftcheck.UsageError, match=r"tokenizer\.json"):
        trial(agent="local", model=str(folder))


def test_a_download_fetches_only_what_is_needed_and_only_once(project, hub_server, tmp_path):
    env = {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": hub_server.url}
    run = ("run", project.skill(CASES), "--agent=local", "--model=acme/tiny")

    first = project.liftcheck(*run, env=env)
    requests = len(hub_server.asked)
    project.liftcheck(*run, env=env)

    assert {path.partition("/main/")[2] for path in hub_server.asked} == {"", *FILES[:-1]}
    assert len(hub_server.asked) == requests
    assert first.code == 2
    assert "cannot load the model acme/tiny" in first.text


def test_a_model_that_the_hub_lacks_is_refused_with_the_cause(project, hub_server, tmp_path):
    env = {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": hub_server.url}

    done = project.liftcheck("run", project.skill(CASES), "--agent=local", "--model=a/b", env=env)

    assert done.code == 2
    assert "cannot download the model a/b" in done.text
