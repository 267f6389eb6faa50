"""`liftcheck doctor`: which agents work here, and who pays. It calls no model."""

import asyncio
import re
import subprocess
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import msgspec
from msgspec import Struct

from liftcheck import registry
from liftcheck.agents import Agent, prices
from liftcheck.agents.coding.agent import CodingAgent
from liftcheck.diagnostics import UsageError
from liftcheck.documents.programs import CHROMIUM, LIBREOFFICE
from liftcheck.model.agent import AgentSpec
from liftcheck.project import Project
from liftcheck.system import sandbox

# The package that does an agent's work, where that is not a program on PATH.
_PACKAGES = {"anthropic": "anthropic", "openai": "openai", "local": "mistralrs"}
_SAMPLE_TOKENS = 1000
_UNPRICED = "its price is unknown; to use --max-cost, give the price with --prices"


class ListedPrice(Struct, frozen=True):
    """In US dollars for a million tokens."""

    input: float
    output: float


class AgentStatus(Struct):
    name: str
    ready: bool = False
    installed: bool = True
    version: str | None = None
    tested_version: str | None = None
    payer: str | None = None
    model: str | None = None
    price: ListedPrice | None = None
    # What would stop a run, each with its remedy.
    problems: list[str] = []
    warnings: list[str] = []


class SandboxStatus(Struct, frozen=True):
    works: bool
    problem: str | None = None
    name: str | None = None


class RenderingStatus(Struct, frozen=True):
    """Whether the pages of one kind of file can be drawn here."""

    files: str
    program: str
    problem: str | None = None


class Diagnosis(Struct, frozen=True):
    schema: int
    agents: list[AgentStatus]
    sandbox: SandboxStatus
    rendering: list[RenderingStatus]

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


def diagnose(overrides: Mapping[str, Any]) -> Diagnosis:
    """Examines the agent that the flags name; else that of the settings, and all the others."""
    project = Project(overrides={**overrides, "dry_run": True})
    options = project.options
    specs = registry.agent_specs(options) if options.agent or options.cmd else []
    if not (overrides.get("agent") or overrides.get("cmd")):
        chosen = {spec.name for spec in specs}
        specs += [AgentSpec(name) for name in registry.agent_names() if name not in chosen]
    agents = [asyncio.run(_examine(spec, project)) for spec in specs]
    rendering = [RenderingStatus("PDF", "PDFium")] + [
        RenderingStatus(converter.converts, converter.name, converter.problem(project.env))
        for converter in (LIBREOFFICE, CHROMIUM)
    ]
    return project.masker.mask(Diagnosis(1, agents, _sandbox(project.env), rendering))


async def _examine(spec: AgentSpec, project: Project) -> AgentStatus:
    status = AgentStatus(spec.name)
    try:
        spec = project.access.equip(spec)
        agent = registry.agent(spec)
        try:
            await _fill_in(status, spec, agent)
        finally:
            await agent.close()
    except UsageError as error:
        status.problems.append(f"{error.message}; {error.hint}")
    status.ready = not status.problems
    if status.model and spec.name != "local":
        status.price = _price(status.model, spec)
    return status


async def _fill_in(status: AgentStatus, spec: AgentSpec, agent: Agent) -> None:
    status.model, status.payer = agent.identity.model, agent.abilities.payer
    status.warnings += agent.abilities.billing_notes
    if status.model and not agent.abilities.priced:
        status.warnings.append(_UNPRICED)
    if isinstance(agent, CodingAgent):
        await _fill_in_program(status, agent)
        return
    if spec.command:
        _require_program(spec.command, spec.env)
    if spec.name in _PACKAGES:
        status.version = _package_version(_PACKAGES[spec.name])
        status.installed = status.version is not None
    # To start the embedded model would be to download it.
    if spec.name != "local" or not status.installed:
        await agent.start()


async def _fill_in_program(status: AgentStatus, agent: CodingAgent) -> None:
    program = agent.program
    status.installed = agent.is_installed
    status.version, status.tested_version = agent.version, program.tested_version
    if _numbers(agent.version or "") > _numbers(program.tested_version):
        status.warnings.append(
            f"it is newer than {program.tested_version}, the newest that liftcheck was tested with"
        )
    await agent.start()
    if status.payer is None:
        status.problems.append(f"no login or key was found; {program.how_to_log_in}")
    status.model = await agent.resolved_model() or status.model


def _require_program(command: str, env: Mapping[str, str]) -> None:
    """Raises UsageError if the command opens with a plain word that names no program."""
    if first := re.match(r"\s*([\w./-]+)(\s|$)", command):
        argv = ["/bin/sh", "-c", 'command -v "$0"', first[1]]
        if subprocess.run(argv, env=env, capture_output=True, check=False).returncode:
            raise UsageError(f"there is no program {first[1]}", "check its name and PATH")


def _numbers(version: str) -> tuple[int, ...]:
    number = re.search(r"\d+(\.\d+)+", version)
    return tuple(map(int, number[0].split("."))) if number else ()


def _package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def _price(model: str, spec: AgentSpec) -> ListedPrice | None:
    """Works out the price from a small request, since some models cost more for a long one."""
    listed = prices.PriceList(spec.prices, spec.base_url)

    def a_million(read: int, made: int) -> float | None:
        usage = listed.bill(model, input_tokens=read, output_tokens=made).usage
        return None if usage.cost_usd is None else round(usage.cost_usd * 1e6 / _SAMPLE_TOKENS, 4)

    read, made = a_million(_SAMPLE_TOKENS, 0), a_million(0, _SAMPLE_TOKENS)
    return None if read is None or made is None else ListedPrice(read, made)


def _sandbox(env: Mapping[str, str]) -> SandboxStatus:
    try:
        name = sandbox.require(True, env, "a shell or a test").name
    except UsageError as error:
        return SandboxStatus(False, f"{error.message}; {error.hint}")
    return SandboxStatus(True, name=name)
