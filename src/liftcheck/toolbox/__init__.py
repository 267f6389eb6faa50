"""The tools that a trial offers: mocked, live or simulated."""

from liftcheck.toolbox.box import Toolbox
from liftcheck.toolbox.offer import SHELL, offered, wanted
from liftcheck.toolbox.results import ToolResult, block_text

__all__ = ["SHELL", "ToolResult", "Toolbox", "block_text", "offered", "wanted"]
