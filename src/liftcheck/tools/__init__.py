"""The tools that a trial offers: mocked, live or simulated."""

from liftcheck.tools.box import Toolbox
from liftcheck.tools.offer import offered
from liftcheck.tools.results import ToolResult, block_text

__all__ = ["ToolResult", "Toolbox", "block_text", "offered"]
