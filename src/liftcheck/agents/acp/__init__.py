"""Any coding agent that speaks the Agent Client Protocol, started by the user's own command."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pathlib import Path

from liftcheck.agents import Conversation, identity
from liftcheck.agents.acp.launch import AcpLaunch
from liftcheck.agents.coding.account import Account
from liftcheck.agents.coding.grants import Grants
from liftcheck.agents.coding.variables import matching, non_secret
from liftcheck.agents.command_line import parse_command
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Task
from liftcheck.system.workspace import Workspace
from liftcheck.tools import Toolbox

_FIRST_WORD = re.compile(r"\s*(?:env\s+)?(?:\w+=\S*\s+)*([\w./@-]+)(?:\s|$)")


class AcpAgent:
    def __init__(self, spec: AgentSpec) -> None:
        if spec.base_url:
            raise UsageError(
                "the Agent Client Protocol cannot pass --base-url on",
                "give the agent its server in its own flag or variable",
            )
        self._spec = spec
        command = spec.command or ""
        self._line = line = parse_command(command, Path(spec.folder or "").absolute(), spec.env)
        self._program = word[1] if (word := _FIRST_WORD.match(command)) else ""
        self._account = Account(spec.model, None, None, _own_variables(self._program))
        given = {*spec.pass_env, *matching(spec.env, self._account.needs)}
        paths = list(line.files.values())
        program = identity.program(spec, paths)
        # The file that starts an npm package stays the same from one release to the next.
        tops = (top for path in paths for top in path.resolve().parents[:2])
        manifests = [file for top in tops if (file := top / "package.json").is_file()]
        tuning = sorted(non_secret(spec.env, given).items()), spec.effort or ""
        granted = Grants(spec.allow_tools).rules
        version = identity.version(spec, program, [*paths, *manifests], granted, tuning)
        self.identity = AgentIdentity(f"acp:{command}", spec.model, version)
        # It may run commands without asking, so it always needs a sandbox.
        self.abilities = Abilities(
            frozenset({"tool_calls", "files", "trace"}), program=program, has_shell=True
        )

    async def start(self) -> None:
        if self._program and self._program not in self._line.files:
            raise UsageError(
                f"--agent {self.identity.name} needs the program `{self._program}`, "
                "which was not found",
                "install it, or check its name and PATH",
            )
        # The SDK takes a second to load, which must not count as a trial's time.
        import_module("liftcheck.agents.acp.session")

    @asynccontextmanager
    async def open(self, task: Task, workspace: Workspace) -> AsyncIterator[Conversation]:
        from liftcheck.agents.acp.session import AcpSession

        async with AsyncExitStack() as stack:
            box = await stack.enter_async_context(Toolbox(task, workspace))
            served = await stack.enter_async_context(box.serve())
            launch = AcpLaunch(self._spec, self._account, task, workspace, box, served, self._line)
            launch.stage()
            urls = await stack.enter_async_context(box.serve_over_http())
            session = AcpSession(launch, urls)
            stack.push_async_callback(session.close)
            yield session

    async def close(self) -> None:
        pass


def _own_variables(program: str) -> str:
    """A pattern for the variables named after a program, but for those that lead to its home."""
    stem = re.match(r"[A-Za-z]*", Path(program).name)
    return rf"{stem[0].upper() if stem else ''}_(?!(\w*_)?HOME$)\w+"


create = AcpAgent
