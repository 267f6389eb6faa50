"""The environment in which the pinned coding agents talk to the scripted model and no one else."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import network

INSTALLED = Path(__file__).parents[1] / "agent_clis" / "node_modules" / ".bin"
DUMMY_KEY = "dummy-key-for-the-scripted-model"


def environment(agent, url, home):
    provider = {
        "claude": {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        "codex": {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": DUMMY_KEY},
        "copilot": {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
            "COPILOT_MODEL": "gpt-4.1",
        },
        "gemini": {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": DUMMY_KEY},
        "opencode": {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": DUMMY_KEY,
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        },
    }
    return {
        "PATH": f"{INSTALLED}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_DATA_HOME": str(home / ".local" / "share"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DO_NOT_TRACK": "1",
        **provider[agent],
    }


@contextmanager
def with_own_temporary_folder(env):
    """For a program that a test starts itself. The path is short, since sockets go in it."""
    with tempfile.TemporaryDirectory() as folder:
        yield {**env, "TMPDIR": folder, "CLAUDE_CODE_TMPDIR": folder}


@pytest.fixture
def agent_env(model_server, tmp_path):
    """`agent_env("claude")` is the `env` for `project.liftcheck`. Its HOME starts empty."""

    def make(agent):
        if not (INSTALLED / agent).exists():
            pytest.skip(f"{agent} is not installed: `make test` installs it where there is Node")
        if agent == "opencode" and not shutil.which("rg"):
            pytest.skip("OpenCode needs ripgrep (rg) on PATH to load a skill")
        if not network.has_only_loopback():
            pytest.skip("needs a network namespace, which this machine does not allow")
        home = tmp_path / "home"
        home.mkdir(exist_ok=True)
        return environment(agent, model_server.url, home)

    return make
