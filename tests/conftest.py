import gc
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from support import network
from support.project import Project

import liftcheck

OUTSIDE_SUITES = Path(__file__).parents[2] / "shared" / "suites"
_PROVIDER_PREFIXES = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "GEMINI_", "GOOGLE_", "CODEX_", "GITHUB_")

# Codex and Claude Code make these for their sockets, whatever TMPDIR says.
_AGENTS_FOLDERS = [Path(f"/tmp/{name}-{os.getuid()}") for name in ("codex-daemon", "cc-socks")]
_OURS_TO_REMOVE = [folder for folder in _AGENTS_FOLDERS if not folder.exists()]

# A test that uses one of these starts an agent CLI or a browser, so `make quick` leaves it out.
_OUTSIDE_PROGRAM_FIXTURES = {"agent_env", "browser"}

pytest_plugins = ["support.model_server"]


def pytest_configure(config):
    network.keep_only_loopback()
    # Each test has a cache of its own, but the embedded model stays where it was fetched to.
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    os.environ.setdefault("HF_HOME", f"{cache}/huggingface")
    for name in list(os.environ):
        if name.startswith(_PROVIDER_PREFIXES) or name.lower().endswith("_proxy"):
            del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests also wait for servers and time limits."""
    return (yield) + 1


def pytest_collection_finish():
    # The SDKs' and the tests' own objects stay to the end. To scan them took a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        for folder in _OURS_TO_REMOVE:
            with suppress(OSError):
                folder.rmdir()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if not _OUTSIDE_PROGRAM_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("loopback_only")
    if not OUTSIDE_SUITES.is_dir():
        left_out = [item for item in items if item.get_closest_marker("outside_suites")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_runtest_setup(item):
    if item.get_closest_marker("loopback_only") and not network.has_only_loopback():
        pytest.skip("needs a network namespace, which this machine does not allow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("LIFTCHECK_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped where no test may be: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_current_folder_and_cache(tmp_path_factory, monkeypatch):
    """Keeps a test's store out of the checkout, and its checkouts out of the user's cache."""
    folder = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    (folder / "current").mkdir()
    monkeypatch.chdir(folder / "current")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


@pytest.fixture
def outside_suites():
    return OUTSIDE_SUITES


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "app")


@pytest.fixture
def run(project, monkeypatch):
    """`liftcheck.run` from inside the project, giving the result as plain data."""
    monkeypatch.chdir(project.root)
    return lambda path=".", **options: liftcheck.run(path, **options).to_dict()
