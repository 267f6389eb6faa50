"""What `--allow-tools` grants, in Claude Code's names, which serve for all four programs."""

import re
from collections.abc import Collection, Iterable

from liftcheck.model.suite import CaseInput

SHELL = "Bash"
NETWORK = ("WebFetch", "WebSearch")
GATED = (SHELL, *NETWORK)
FILE_TOOLS = ("Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep")

_SPELLINGS = {
    **{name.lower(): (name,) for name in (*GATED, *FILE_TOOLS)},
    **dict.fromkeys(("shell", "execcommand", "runshellcommand"), (SHELL,)),
    **dict.fromkeys(("network", "web"), NETWORK),
    "task": ("Agent",),
    "googlewebsearch": ("WebSearch",),
}
_RULE = re.compile(r"([^\s,()]+)(?:\(((?:[^()]|\([^()]*\))*)\))?")


def rules(typed: Iterable[str]) -> list[tuple[str, str]]:
    """Each tool with the pattern in its brackets, or "" for the whole tool."""
    return [
        (name, "" if pattern == "*" else pattern)
        for text in typed
        for spelled, pattern in _RULE.findall(text)
        for name in _SPELLINGS.get(spelled.lower().replace("_", ""), (spelled,))
    ]


def spell(name: str, pattern: str) -> str:
    return f"{name}({pattern})" if pattern else name


def withheld(agent_input: CaseInput) -> set[str]:
    """The tools that a case takes away whole. With a simulated shell, that is the real one too."""
    tools = {name for name, pattern in rules(agent_input.disallowed_tools) if not pattern}
    return tools if agent_input.shell is None else tools | {SHELL}


class Grants:
    def __init__(self, typed: Iterable[str], withheld: Collection[str] = ()) -> None:
        left = {rule for rule in rules(typed) if rule[0] not in withheld}
        # A bare `Write` is asked for out of habit, and must not open the whole disk.
        self.rules = sorted(rule for rule in left if rule[1] or rule[0] not in FILE_TOOLS)

    def whole(self, tool: str) -> bool:
        return (tool, "") in self.rules

    def any_of(self, tool: str) -> bool:
        return any(name == tool for name, _ in self.rules)

    def lacks(self, asked: str) -> bool:
        """Whether a case that asks for this tool needs a grant that was not given."""
        return any(
            not any(
                name == granted or name.startswith(_prefix(granted)) for granted, _ in self.rules
            )
            for name, _ in rules([asked])
            if name in GATED or name.startswith("mcp__")
        )

    def command_prefixes(self) -> list[str]:
        """The starts of the granted commands: `git status` for `Bash(git status *)`."""
        prefixes = (pattern.rstrip(" :*") for name, pattern in self.rules if name == SHELL)
        return [prefix for prefix in prefixes if prefix]

    def server_tools(self, server: str) -> list[str]:
        """The granted tools of an MCP server; `*` stands for all."""
        start = f"mcp__{server}__"
        return [
            "*" if start.startswith(_prefix(name)) else name.removeprefix(start)
            for name, _ in self.rules
            if name.startswith(start) or start.startswith(_prefix(name))
        ]


def _prefix(granted: str) -> str:
    return granted[:-1] if granted.endswith("*") else f"{granted}__"
