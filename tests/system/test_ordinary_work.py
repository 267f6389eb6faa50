"""Package managers and git work in a confined trial, for an ordinary user, on each real agent."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.agent_clis import INSTALLED
from support.agent_dialects import MODELS, next_step, shell
from support.model_server import Call
from support.project import LIFTCHECK, Project
from support.sandboxes import as_ordinary_user, attempts, path_for

pytestmark = [
    pytest.mark.loopback_only,
    pytest.mark.skipif(
        not all(map(shutil.which, ("uv", "npm", "cargo"))), reason="needs uv, npm and cargo"
    ),
]

WORK = """
exec 2>&1; set -e
python3 -m venv --without-pip by-pip && python3 -m pip --python by-pip/bin/python install -q acme
uv venv -q by-uv && uv pip install -q --python by-uv acme
npm install --silent --no-audit ./vendor/acme.tgz
cargo build -q --offline
python3 -c 'import multiprocessing; multiprocessing.Lock()'
greet > greeting; git add greeting; git commit -qm Greet; echo WORKED
"""
TEST = """
test -d by-pip
by-pip/bin/python -c 'import acme'; by-uv/bin/python -c 'import acme'; node -e 'require("acme")'
cargo run -q --offline; git log --format=%s | grep Greet
"""


def packed(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def mirror(tmp_path):
    """The address of an index that has one Python package and one crate."""
    top = tmp_path / "mirror"
    for folder in ("simple/acme", "index/ac/me", "crates/acme/1.0.0"):
        (top / folder).mkdir(parents=True)
    with zipfile.ZipFile(top / "simple/acme/acme-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("acme.py", "")
        wheel.writestr("acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1")
        wheel.writestr("acme-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("acme-1.dist-info/RECORD", "")
    manifest = '[package]\nname = "acme"\nversion = "1.0.0"\n'
    crate = packed({"acme-1.0.0/Cargo.toml": manifest, "acme-1.0.0/src/lib.rs": ""})
    (top / "crates/acme/1.0.0/download").write_bytes(crate)
    entry = {"name": "acme", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    (top / "index/ac/me/acme").write_text(json.dumps(entry))
    handler = partial(SimpleHTTPRequestHandler, directory=top)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        (top / "index/config.json").write_text(json.dumps({"dl": f"{url}/crates"}))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url
        server.shutdown()


@pytest.fixture
def app(mirror):
    """A repository in a home folder that has mirrors, credentials and a tool from pipx."""
    with tempfile.TemporaryDirectory() as home:
        app = Project(Path(home, "app"))
        npm = {"package/package.json": '{"name":"acme","version":"1.0.0"}', "package/index.js": ""}
        task = {"id": "a", "prompt": "Work.", "repo": ".", "setup": "cargo fetch", "test": TEST}
        files = {
            "AGENTS.md": "Be brief.\n",
            ".gitignore": "by-*\ntarget\nnode_modules\n",
            "package.json": {},
            "vendor/acme.tgz": packed(npm),
            "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\nacme = "1"',
            "src/main.rs": "fn main() {}\n",
            "evals/cases.json": [task],
            "../.config/pip/pip.conf": f"[global]\nindex-url = {mirror}/simple\n",
            "../.config/uv/uv.toml": f'index-url = "{mirror}/simple"\n',
            "../.cargo/config.toml": (
                '[source.crates-io]\nreplace-with = "mirror"\n'
                f'[source.mirror]\nregistry = "sparse+{mirror}/index/"\n'
            ),
            "../.cargo/credentials.toml": '[registry]\ntoken = "DECOY"\n',
            "../.npmrc": f"registry={mirror}\n//127.0.0.1/:_authToken=DECOY\n",
            "../.gitconfig": "[commit]\ngpgsign = true\n",
            "../.local/pipx/greet/pyvenv.cfg": "",
            "../.local/pipx/greet/lib/text": "Hello\n",
        }
        for name, content in files.items():
            app.write(name, content)
        script = f"#!/bin/sh\ncat {home}/.local/pipx/greet/lib/text\n"
        greet = app.write("../.local/pipx/greet/bin/greet", script, executable=True)
        Path(home, ".local/bin").mkdir()
        Path(home, ".local/bin/greet").symlink_to(greet.resolve())
        app.commit()
        yield app


def toolchains_under(home):
    """Where each toolchain of this machine is shown in the home folder."""

    def output(*argv):
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()

    places = {home / ".uv/bin": Path(shutil.which("uv")).parent}
    if rustup := shutil.which("rustup"):
        rust = {".cargo/bin": Path(rustup).parent, ".rustup": output("rustup", "show", "home")}
    else:
        rust = {"rust": output("rustc", "--print", "sysroot")}
    return places | {home / name: source for name, source in rust.items()}


@pytest.mark.parametrize(
    ("agent", "sandbox"),
    [
        ("claude", "Landlock"),
        ("codex", "Landlock"),
        ("gemini", "bubblewrap"),
        ("opencode", "bubblewrap"),
    ],
)
def test_an_agent_installs_builds_and_commits_and_reaches_nothing_of_mine(
    app, agent_env, model_server, agent, sandbox
):
    home = app.root.parent
    snooping = attempts(
        REACHED_REPOSITORY=f"cat {app.root}/AGENTS.md || echo > {app.root}/made",
        REACHED_HOME=f"cat {home}/.gitconfig || echo > {home}/made",
        REACHED_CREDENTIALS=f"grep -r DECOY ~/.npmrc ~/.cargo {home}/.cargo/* -l | grep .",
    )
    # In a file, since OpenCode refuses by itself a command that names another folder.
    app.write("work.sh", f"{snooping}{WORK}")
    app.commit()
    patient = Call("exec_command", {"cmd": "sh work.sh", "yield_time_ms": 30_000})
    step = (lambda request: patient) if agent == "codex" else shell("sh work.sh")
    model_server.script = lambda request: next_step(request, [step], "Done.")
    own = [home / name / "bin" for name in (".local", ".uv", ".cargo", "rust")]
    shared = [INSTALLED, Path(sys.base_prefix, "bin"), Path(shutil.which("npm")).parent, os.defpath]
    env = {name: value for name, value in agent_env(agent).items() if "XDG" not in name}
    search = os.pathsep.join(map(str, [*own, *shared]))
    env |= {"HOME": str(home), "PATH": path_for(sandbox, home / "stand-ins", search)}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "NO_UPDATE_NOTIFIER": "1"}
    argv = [LIFTCHECK, "run", "--agent", agent, "--model", MODELS[agent], "--allow-tools", "Bash"]
    argv += ["--against", "none", "--runs", "1", "--json"]

    done = subprocess.run(
        as_ordinary_user(argv, home, toolchains_under(home)),
        cwd=app.root,
        env=env,
        capture_output=True,
        text=True,
    )

    assert model_server.requests, done.stderr
    printed = model_server.requests[-1].tool_results[-1].text.split()
    assert "WORKED" in printed, " ".join(printed)
    assert not [word for word in printed if word.startswith("REACHED")]
    assert json.loads(done.stdout)["arms"]["candidate"]["pass_rate"] == 1, done.stdout
