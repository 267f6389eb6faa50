"""One version of the user's files: the working tree, or an old copy that stands for it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from liftcheck.subjects import leftovers


@dataclass(frozen=True)
class Tree:
    """`folder` holds this version of what the working tree has at `working`."""

    working: Path
    folder: Path
    # Symbolic links may lead into these, and nowhere else.
    bounds: tuple[Path, ...]

    @property
    def is_old(self) -> bool:
        return self.folder != self.working

    def at(self, path: Path) -> Path:
        """Where this version keeps the working tree's `path`."""
        if path.is_relative_to(self.working):
            return self.folder / path.relative_to(self.working)
        return path

    def holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(bound) for bound in self.bounds)

    def files(self, start: Path, left_out: Iterable[Path]) -> Iterator[Path]:
        """The files under `start` that may be shown to an agent, in a fixed order."""
        hidden = {form for path in left_out for form in (path, self.at(path))}
        # A suite file's folder may be the subject itself.
        hidden -= {start, *start.parents}
        return self._walk(start, (Path(os.path.realpath(start)),), hidden)

    def _walk(self, folder: Path, inside: tuple[Path, ...], hidden: set[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if leftovers.is_litter(path.name) or path in hidden:
                continue
            real = inside[-1] / path.name
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                if not self._may_follow(real, inside, hidden):
                    continue
            if real in hidden:
                continue
            if path.is_dir():
                if not leftovers.is_foreign_folder(path):
                    yield from self._walk(path, (*inside, real), hidden)
            elif path.is_file() and not leftovers.is_result(path):
                yield path

    def _may_follow(self, real: Path, inside: tuple[Path, ...], hidden: set[Path]) -> bool:
        bound = next((bound for bound in self.bounds if real.is_relative_to(bound)), None)
        if bound is None or any(folder.is_relative_to(real) for folder in inside):
            return False
        # The steps that the subject shares are not judged: it may itself lie under an `evals`.
        steps = [step for step in (real, *real.parents) if not inside[0].is_relative_to(step)]
        return not any(
            step in hidden or leftovers.is_litter(step.name) or leftovers.is_foreign_folder(step)
            for step in steps
            if step.is_relative_to(bound)
        )
