"""What a Python function is given to answer."""

from collections.abc import Callable
from pathlib import Path


class Request:
    """One turn of one trial.

    `instructions` is the subject's text, or None in the arm that has none. `history` holds the
    earlier turns, each as `{"role": ..., "content": ...}`. `model` is what `--model` named.
    """

    __slots__ = ("_folder", "history", "instructions", "model", "prompt")

    def __init__(
        self,
        prompt: str,
        instructions: str | None = None,
        model: str | None = None,
        history: list[dict[str, str]] | None = None,
        folder: Callable[[], Path] = Path.cwd,
    ) -> None:
        self.prompt = prompt
        self.instructions = instructions
        self.model = model
        self.history = history or []
        self._folder = folder

    @property
    def folder(self) -> Path:
        """The trial's own folder. It holds the case's fixtures, and is removed afterwards."""
        return self._folder()

    def __repr__(self) -> str:
        return f"Request(prompt={self.prompt!r}, instructions={self.instructions!r})"
