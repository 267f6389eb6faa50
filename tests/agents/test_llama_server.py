"""`--agent openai` against a real server and a real model."""

import json
import shutil
from pathlib import Path

import pytest

from liftcheck.agents.local import DEFAULT_MODEL

hub = pytest.importorskip("huggingface_hub", reason="needs the local extra")
WEIGHTS = hub.try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors")

pytestmark = [
    pytest.mark.loopback_only,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server"),
    pytest.mark.skipif(not isinstance(WEIGHTS, str), reason="`make test` downloads the model"),
]


@pytest.fixture
def url(tmp_path):
    from support import llama_server

    model = tmp_path / "smollm2.gguf"
    try:
        llama_server.convert(Path(WEIGHTS).parent, model)
        with llama_server.serving(model, context=512) as address:
            yield address
    finally:
        model.unlink(missing_ok=True)


def test_a_plain_run_is_graded_and_a_prompt_longer_than_the_context_is_an_error(project, url):
    question = "What is the capital of France?"
    cases = [
        {"id": "short", "prompt": question, "must_keep": ["Paris"]},
        {"id": "long", "prompt": f"{'Think it over. ' * 300}{question}", "must_not": ["Lyon"]},
    ]
    flags = ["--base-url", url, "--model=smollm2", "--runs=1", "--out=out", "--json"]

    result = project.liftcheck("run", project.skill(cases), "--agent=openai", *flags).json

    rows = map(json.loads, (project.root / "out/results.jsonl").read_bytes().splitlines())
    outcomes = {(row["case"], row["arm"]): row["outcome"] for row in rows}
    for arm in ("baseline", "candidate"):
        assert (result["arms"][arm]["passed"], result["arms"][arm]["errors"]) == (1, 1)
        answered, refused = outcomes["short", arm], outcomes["long", arm]
        assert answered["model"] == "smollm2.gguf"
        assert answered["usage"]["input_tokens"] > 10
        assert (refused["kind"], "context size" in refused["cause"]) == ("agent", True)
    assert (result["calls"]["retries"], result["cost_usd"]) == (0, None)
