"""Runs a trial's turns through a program, and says how the trial ended."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

from msgspec import Struct, structs

from liftcheck.agents import Conversation, failures, prices
from liftcheck.agents.coding.account import Account, referenced, refuse_unconfirmed_address
from liftcheck.agents.coding.events import Events, L
from liftcheck.agents.coding.grants import SHELL, Grants
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.recording import decoded
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Isolation, Task
from liftcheck.model.content import digest
from liftcheck.model.suite import CaseInput
from liftcheck.model.transcript import FIRST_SKILL_FIRED, Event, Outcome, TrialError
from liftcheck.system.workspace import Workspace, temporary_folder
from liftcheck.text import decode_lossy
from liftcheck.tools import Toolbox

_VERSION_SECONDS = 60


class Program(Struct, Generic[L], frozen=True):
    command: str
    npm_package: str
    tested_version: str
    how_to_log_in: str
    account: Callable[[AgentSpec], Account]
    launch: type[L]
    events: Callable[[L], Events[Any]]
    # Whether the program knows this model's price itself.
    prices_itself: Callable[[str], object] = lambda model: False
    # Whether it passes on the provider's name for the model, which shows that an alias has moved.
    names_snapshot: Callable[[str | None], object] = lambda model: False


class CodingAgent:
    def __init__(self, program: Program[Any], spec: AgentSpec) -> None:
        self.program = program
        self._spec = spec
        self._account = program.account(spec)
        refuse_unconfirmed_address(spec, self._account, program.launch.title)

    @property
    def is_installed(self) -> bool:
        return _find(self.program, self._spec.env) is not None

    @cached_property
    def version(self) -> str | None:
        return _installed_version(self.program, self._spec.env)

    @cached_property
    def identity(self) -> AgentIdentity:
        account = self._account
        release = self.version
        granted = Grants(self._spec.allow_tools).rules
        # A case's own model gives way only to the flag.
        settings = json.dumps([account.base_url, account.settings, self._spec.model], default=str)
        tuning = account.tuning | ({"--effort": self._spec.effort} if self._spec.effort else {})
        tuning |= referenced(self._spec.env, self._spec.pass_env)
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
            async with self._staged(self._account) as launch:
                await launch.check_effort()

    async def resolved_model(self) -> str | None:
        """What the program makes of an alias, or of no name. The login is left alone."""
        async with self._staged(structs.replace(self._account, login=None)) as launch:
            return await launch.resolved_model()

    @asynccontextmanager
    async def _staged(self, account: Account) -> AsyncIterator[Launch]:
        task = Task(CaseInput(""))
        async with Workspace(task, Isolation(confinement="off", env=self._spec.env)) as workspace:
            launch = self.program.launch(self._spec, account, task, workspace, {})
            launch.stage()
            yield launch

    @asynccontextmanager
    async def open(self, task: Task, workspace: Workspace) -> AsyncIterator[Conversation]:
        async with Toolbox(task, workspace) as box, box.serve() as served:
            launch = self.program.launch(self._spec, self._account, task, workspace, served)
            launch.stage()
            yield _CodingConversation(launch, self.program.events(launch), box)

    async def close(self) -> None:
        pass


class _CodingConversation(Conversation):
    def __init__(self, launch: Launch, events: Events[Any], box: Toolbox) -> None:
        self._launch = launch
        self._events = events
        self._box = box
        self._record = launch.record
        # The time that the turns have taken.
        self._seconds = 0.0
        self._turn_ended = 0.0

    async def send(self, text: str) -> Outcome:
        self._record.begin_turn()
        began = time.time()
        try:
            await self._box.unless_ended(self._turn(text))
        finally:
            self._turn_ended = time.time()
            self._seconds += self._turn_ended - began
        return self._outcome()

    def conclude(self, last: Outcome) -> Outcome:
        self._events.conclude()
        record = self._record
        # The program's logs may tell of an error that its events did not.
        cut_off = isinstance(last, TrialError) and last.kind == "timeout"
        outcome = (self._unanswered() or last) if cut_off else self._outcome()
        if isinstance(outcome, TrialError):
            login = self._launch.login
            outcome = login.reconsider(outcome) if login and not cut_off else outcome
            return prices.billed(outcome, record.bills)
        return structs.replace(
            prices.billed(outcome, record.bills),
            subagents=tuple(record.subagents.values()),
            hooks=None if record.hooks is None else tuple(record.hooks),
            **record.models(),
        )

    def steps(self) -> list[list[Event]]:
        return self._record.steps(self._box.calls)

    def _unanswered(self) -> TrialError | None:
        """The provider's error, if the time ran out in a request that it kept."""
        asked_at = self._events.asked_at()
        waited = self._turn_ended - asked_at if asked_at else 0.0
        return failures.unanswered(waited, self._seconds)

    def _outcome(self) -> Outcome:
        reason = FIRST_SKILL_FIRED if self._launch.task.stop_on_first else "the skill had fired"
        outcome = self._record.outcome(self._box, reason if self._has_fired() else "")
        if isinstance(outcome, TrialError):
            return outcome
        return structs.replace(outcome, skills=tuple(dict.fromkeys(self._record.skills)))

    async def _turn(self, typed: str) -> None:
        launch, title, record = self._launch, self._launch.title, self._record
        try:
            await launch.before_turn()
            prompt = launch.prompt(typed)
            finished = await launch.run(
                launch.command(), prompt, on_line=self._read, should_stop=self._events.read_logs
            )
        except OSError as error:
            record.error = TrialError("setup", f"{title} could not be started: {error}")
            return
        if finished is None:
            return
        self._events.end_turn(finished)
        if finished.flooded:
            record.error = TrialError("agent", f"{title} {finished.failure}")
        elif not self._is_over() and (finished.failure or record.reply is None):
            failure = finished.failure or "ended without an answer"
            record.error = failures.from_message(f"{title} {failure}")

    def _read(self, raw: bytes) -> bool:
        line = decode_lossy(raw)
        if event := decoded(line):
            self._record.lines.append(line)
            self._events.read(event)
            return self._is_over()
        return False

    def _is_over(self) -> bool:
        return bool(self._record.error) or self._record.out_of_turns or self._has_fired()

    def _has_fired(self) -> bool:
        task = self._launch.task
        awaited = {name.rpartition(":")[2] for name in task.stop_on_skills}
        fired = awaited.intersection(self._record.skills)
        return bool(fired) and (task.stop_on_first or fired == awaited)


def _find(program: Program[Any], env: Mapping[str, str]) -> str | None:
    return shutil.which(program.command, path=env.get("PATH", os.defpath))


def _installed_version(program: Program[Any], env: Mapping[str, str]) -> str | None:
    executable = _find(program, env)
    if executable is None:
        return None
    # Two of the programs take seconds to print their version.
    with suppress(OSError, ValueError, KeyError, IndexError):
        package = json.loads((Path(executable).resolve().parents[1] / "package.json").read_bytes())
        if package["name"] == program.npm_package:
            return str(package["version"])
    with suppress(OSError, subprocess.SubprocessError), temporary_folder() as folder:
        finished = subprocess.run(
            [os.path.abspath(executable), "--version"],  # noqa: PTH100 (a link's own name matters)
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_VERSION_SECONDS,
        )
        return decode_lossy(finished.stdout).strip().partition("\n")[0][:80] or None
    return None
