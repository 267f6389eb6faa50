"""Where a command works: its repository, settings, keys, store and suites."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from liftcheck import formats, registry, subjects
from liftcheck.api.options import AnyPath
from liftcheck.diagnostics import UsageError
from liftcheck.model.suite import Loaded
from liftcheck.store import FOLDER_NAME, Store

IN_MEMORY = ":memory:"
DEMO = Path(__file__).resolve().parents[1] / "demo" / "commit-subjects"


class Site:
    def __init__(self, path: AnyPath = ".") -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise UsageError(
                f"{path} does not exist",
                "name a skill, a plugin, an evals folder, a suite file or a repository",
            )
        here = Path.cwd()
        folder = self.path if self.path.is_dir() else self.path.parent
        # The store goes by where the command is typed, so that `runs` and `report` find it.
        self._home = subjects.repository_top(here) or here
        self.top = subjects.repository_top(folder) or (
            here if folder.is_relative_to(here) else folder
        )
        if self.path == DEMO:
            # It may be installed inside a repository whose settings are for other suites.
            self.top = DEMO
        self.settings = formats.read_settings(folder, self.top)

    def store(self, chosen: AnyPath | None = None) -> Store:
        chosen = chosen or self.settings.store or self._home / FOLDER_NAME
        return Store(None if chosen == IN_MEMORY else Path(chosen).expanduser().resolve())

    def load(self, paths: Sequence[Path] = ()) -> Loaded:
        return formats.load(
            paths or [self.path],
            require_tag=self.settings.require_tag or (),
            custom_keys=registry.check_keys(),
            readers=registry.formats(),
        )

    def relative(self, path: Path) -> str:
        return path.relative_to(self.top).as_posix() if path.is_relative_to(self.top) else str(path)

    @contextmanager
    def keys(self) -> Iterator[None]:
        """Adds `.env` to the environment for a while. What is set already wins."""
        found = {**formats.read_env(self._home), **formats.read_env(self.top)}
        added = {name: value for name, value in found.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)
