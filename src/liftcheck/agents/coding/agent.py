"""A coding agent's program: which version is installed, what it can do, and who pays."""

import json
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from liftcheck.agents import Conversation, prices
from liftcheck.agents.coding.account import Account
from liftcheck.agents.coding.grants import SHELL, Grants
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.variables import non_secret
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Isolation, Task
from liftcheck.model.content import digest
from liftcheck.model.suite import CaseInput
from liftcheck.system.folders import temporary_folder
from liftcheck.system.workspace import Workspace
from liftcheck.text import decode_lossy
from liftcheck.tools import Toolbox

_VERSION_SECONDS = 60


class Program(Struct, frozen=True):
    command: str
    npm_package: str
    tested_version: str
    how_to_log_in: str
    account: Callable[[AgentSpec], Account]
    launch: type[Launch]
    conversation: Callable[[Any], Conversation]
    # Whether the program knows this model's price itself.
    prices_itself: Callable[[str], object] = lambda model: False
    # Whether it passes on the provider's name for the model, which shows that an alias has moved.
    names_snapshot: Callable[[str | None], object] = lambda model: False


class CodingAgent:
    def __init__(self, program: Program, spec: AgentSpec) -> None:
        self.program = program
        self._spec = spec
        self._account = program.account(spec)
        self._account.refuse_unconfirmed_address(spec, program.launch.title)
        self._executable = shutil.which(program.command, path=spec.env.get("PATH", os.defpath))
        self.is_installed = self._executable is not None

    @cached_property
    def version(self) -> str | None:
        if self._executable is None:
            return None
        # Two of the programs take seconds to print their version.
        with suppress(OSError, ValueError, KeyError, IndexError):
            manifest = Path(self._executable).resolve().parents[1] / "package.json"
            package = json.loads(manifest.read_bytes())
            if package["name"] == self.program.npm_package:
                return str(package["version"])
        with suppress(OSError, subprocess.SubprocessError), temporary_folder() as folder:
            printed = subprocess.check_output(
                [Path(self._executable).absolute(), "--version"],
                cwd=folder,
                env=self._spec.env,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_VERSION_SECONDS,
            )
            return decode_lossy(printed).strip().partition("\n")[0][:80] or None
        return None

    @cached_property
    def identity(self) -> AgentIdentity:
        account, release = self._account, self.version
        granted = Grants(self._spec.allow_tools).rules
        # A case's own model gives way only to the flag.
        settings = json.dumps([account.base_url, account.settings, self._spec.model], default=str)
        tuning = account.tuning | ({"--effort": self._spec.effort} if self._spec.effort else {})
        tuning |= non_secret(self._spec.env, self._spec.pass_env)
        version = release and f"{release}+{digest(settings, granted, sorted(tuning.items()))}"
        return AgentIdentity(self.program.command, self._spec.model or account.model, version)

    @cached_property
    def abilities(self) -> Abilities:
        model = self._account.model
        priced = (
            not model
            or self.program.prices_itself(model)
            or prices.PriceList(self._spec.prices).knows(model)
        )
        return Abilities(
            frozenset({"tool_calls", "skills", "files", "trace"}),
            bool(priced),
            identity_known=bool(self.program.names_snapshot(model)),
            payer=prices.through(self._account.payer, self._account.base_url),
            has_shell=Grants(self._spec.allow_tools).any_of(SHELL),
            runs_plugins=True,
            billing_notes=tuple(
                f"{name} in .env is not used, as you have a login; to pay with that key, export it"
                for name in self._account.unused
            ),
        )

    async def start(self) -> None:
        program = self.program
        if not self.is_installed:
            raise UsageError(
                f"--agent {program.command} needs the command `{program.command}`, "
                "which is not on PATH",
                f"install {program.launch.title}: npm install -g {program.npm_package}",
            )
        if self._spec.effort:
            async with self._idle_launch(self._account) as launch:
                await launch.check_effort()

    async def resolved_model(self) -> str | None:
        """What the program makes of an alias, or of no name. The login is left alone."""
        async with self._idle_launch(structs.replace(self._account, login=None)) as launch:
            return await launch.resolved_model()

    @asynccontextmanager
    async def _idle_launch(self, account: Account) -> AsyncIterator[Launch]:
        """Stages the program with no task, so that it can be asked about itself."""
        task = Task(CaseInput(""))
        async with Workspace(task, Isolation(confinement="off", env=self._spec.env)) as workspace:
            box = Toolbox(task, workspace)
            launch = self.program.launch(self._spec, account, task, workspace, box, {})
            launch.stage()
            yield launch

    @asynccontextmanager
    async def open(self, task: Task, workspace: Workspace) -> AsyncIterator[Conversation]:
        async with Toolbox(task, workspace) as box, box.serve() as served:
            launch = self.program.launch(self._spec, self._account, task, workspace, box, served)
            launch.stage()
            yield self.program.conversation(launch)

    async def close(self) -> None:
        pass
