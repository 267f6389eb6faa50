"""The checkouts that one command has made ready on this machine, and their trials' folders."""

import asyncio
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from liftcheck.model.agent import Checkout
from liftcheck.model.transcript import Files
from liftcheck.system import copies, folders, process, snapshot

# Folders that wait for their test. One that no check came for makes way for a newer one.
_MOST_WAITING = 8


class ReadyCheckouts:
    """A resource of the command, as its store is. Close it to remove the folders that wait."""

    def __init__(self) -> None:
        # By `CaseInput.checkout`.
        self.by_key: dict[str, Checkout] = {}
        # What came of each test before any work, and the lock for finding that out.
        self.tried: dict[str, Any] = {}
        self.trying = asyncio.Lock()
        # Held while a test runs.
        self.testing = asyncio.Lock()
        self._copies: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        self._waiting: dict[str, Files] = {}

    async def copies_in(
        self, checkout: Checkout, pages: tuple[str, ...], env: Mapping[str, str]
    ) -> list[str]:
        """The checkout's files that hold a copy of these pages. It is searched once."""
        if (search := (checkout.folder, pages)) not in self._copies:
            names = await copies.in_folder(checkout.folder, checkout.entries, pages, env)
            self._copies[search] = names
        return self._copies[search]

    async def keep_folder(self, folder: str, files: Files) -> None:
        """Keeps the folder of a trial that has just ended, for its checks to take over."""
        self._waiting[folder] = files
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[oldest := next(iter(self._waiting))]
            await asyncio.to_thread(folders.remove, oldest)

    def take_folder(self, files: Files) -> str | None:
        """Hands over the folder in which a trial left these files, if it was kept."""
        if not files.layout or self._waiting.get(files.layout.folder) != files:
            return None
        del self._waiting[files.layout.folder]
        return files.layout.folder

    def close(self) -> None:
        while self._waiting:
            folders.remove(self._waiting.popitem()[0])


async def copy_checkout(checkout: Checkout, folder: str, env: Mapping[str, str]) -> None:
    """Fills a trial's folder with the checkout. Raises OSError."""
    await process.run_utility("cp", "-a", f"{checkout.folder}/.", folder, env=env)
    await asyncio.to_thread(_relocate, checkout, folder)


def _relocate(checkout: Checkout, folder: str) -> None:
    """Makes the copy's virtual environment and the like lead to the copy."""
    for name in checkout.naming_itself:
        path = Path(folder, name)
        mode, _, modified = checkout.entries[name]
        if stat.S_ISLNK(mode):
            target = str(path.readlink()).replace(checkout.made_in, folder)
            folders.cleared(Path(folder), name).symlink_to(target)
        else:
            path.chmod(stat.S_IRUSR | stat.S_IWUSR)
            path.write_bytes(snapshot.relocated(path.read_bytes(), checkout.made_in, folder))
            path.chmod(stat.S_IMODE(mode))
        os.utime(path, ns=(modified, modified), follow_symlinks=False)
