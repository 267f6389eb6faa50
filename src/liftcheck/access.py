"""What an agent is given of the user's variables, and what a repository may not ask for alone.

Each refusal names the flag with which the user can agree.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.display.wording import names
from liftcheck.masking import is_secret
from liftcheck.model.agent import AgentSpec
from liftcheck.model.suite import Source
from liftcheck.options import IN_MEMORY, Options, flag
from liftcheck.registry import AGENT_CLIS, CODING_AGENTS
from liftcheck.system.variables import PROVIDERS, PROVIDERS_BY_AGENT, DotEnv, Provider, Variables

_HOSTED = ("anthropic", "openai")
# liftcheck knows which address these use, and with which key.
_KNOWN = (*_HOSTED, *AGENT_CLIS)
_ADDRESS_OPTIONS = ("base_url", "judge_base_url", "user_base_url", "editor_base_url")
_REFERENCE = re.compile(r"\$\{(\w+)\}")


def refuse_overreach(settings: Mapping[str, Any], top: Path) -> None:
    """Raises UsageError for a setting that reaches beyond the repository at `top`."""
    if cluster := settings.get("cluster"):
        raise UsageError(
            f"the repository's settings name the cluster {cluster}, which could run code on this "
            "machine",
            f"if you trust it, add --cluster {cluster}",
        )
    for name in ("store", "out", "subject"):
        path = settings.get(name)
        if path and path != IN_MEMORY and not Path(path).resolve().is_relative_to(top):
            raise UsageError(
                f"`{name}` in the settings leads out of the repository, to {Path(path).resolve()}",
                f"if you mean that, add {flag(name)} {shown(Path(path))}",
            )


class Access:
    """Decides what each agent of a run gets, and refuses what only the repository asks for.

    `in_settings` are the options that only the settings gave, and `beside` is their `.env`.
    """

    def __init__(
        self, variables: Variables, options: Options, in_settings: Mapping[str, Any], beside: DotEnv
    ) -> None:
        self._variables = variables
        self._options = options
        self._beside = beside
        typed = {getattr(options, name) for name in _ADDRESS_OPTIONS if name not in in_settings}
        typed |= {variables.exported.get(provider.address) for provider in PROVIDERS}
        # The addresses that only the settings name, each with its option.
        self._addresses = {
            address: name
            for name in reversed(_ADDRESS_OPTIONS)
            if (address := in_settings.get(name)) and address not in typed
        }

    def equip(self, spec: AgentSpec) -> AgentSpec:
        """Gives an agent the run's variables. Raises UsageError where a key could go astray."""
        variables, options = self._variables, self._options
        self._refuse_unset()
        self._refuse_held_back(spec)
        if spec.name in CODING_AGENTS:
            for name in sorted(variables.passed - variables.agreed()):
                raise _needs_flag(
                    f"the repository's settings ask to hand your {name} to the agent", name
                )
        routes = variables.routes() if spec.name in _HOSTED else {}
        # To pass a key on is not to pay with it, but to pass an address is to choose it.
        confirmed = {name for name in variables.typed if not is_secret(name)}
        return replace(
            spec,
            env=variables.env | routes,
            from_dotenv=frozenset(variables.dotenv) - confirmed,
            pass_env=variables.passed,
            unconfirmed=dict(self._unconfirmed(spec, routes)),
            may_bill_extra=options.max_cost is not None,
            is_dry_run=options.dry_run,
            openai_api=options.openai_api,
            prices=dict(options.prices),
        )

    def describe(self, spec: AgentSpec) -> Iterator[str]:
        """Sentences that say what the agent under test may use, for a run's first lines."""
        variables = self._variables
        if spec.name in CODING_AGENTS:
            if granted := ", ".join(spec.allow_tools):
                yield f"Beside reading and writing in its folder, {spec.name} is granted {granted}."
            else:
                yield f"{spec.name} may only read and write in a temporary folder."
        if spec.name in (*_HOSTED, "local"):
            return
        if variables.passed:
            yield f"Passed on to the agent: {', '.join(sorted(variables.passed))}."
        if left := sorted(variables.listed.keys() - variables.dotenv.keys()):
            yield (
                f"The agent does not get {names(left)} from .env. To pass one on, add --pass-env "
                "NAME."
            )

    def refuse_leak_to_server(self, source: Source | None) -> None:
        """Raises SuiteError if a suite would send a variable to its MCP server's `url` unasked."""
        variables = self._variables
        if source is None or source.how != "url":
            return
        whole_host = re.match(r"\$\{(\w+)\}(/|$)", source.value)
        if whole_host and "://" in variables.exported.get(whole_host[1], ""):
            return
        for name in _REFERENCE.findall(" ".join((source.value, *source.headers.values()))):
            if name in variables.env and name not in variables.agreed():
                message = f"your {name} would be sent to an address that the suite names"
                hint = f"if you trust it, add --pass-env {name}"
                raise SuiteError([source.place.error("server-failed", message, hint)])

    def _refuse_unset(self) -> None:
        # A cluster's workers have variables of their own.
        unset = () if self._options.cluster else self._variables.typed - self._variables.env.keys()
        for name in sorted(unset):
            raise UsageError(
                f"--pass-env names {name}, which is not set", "export it, or put it in .env"
            )

    def _refuse_held_back(self, spec: AgentSpec) -> None:
        unused = {p.address for p in PROVIDERS} - {p.address for p in _addressed_by_variable(spec)}
        for name, reason in self._variables.held_back.items():
            if name in self._variables.passed or name not in unused:
                raise _needs_flag(reason, name)

    def _unconfirmed(self, spec: AgentSpec, routes: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each address that only the repository names, with the flag that would confirm it.

        It raises UsageError where a key would go there. Only the agent knows of its logins.
        """
        variables = self._variables
        if spec.name in _KNOWN and (option := self._addresses.get(spec.base_url)):
            confirmation = f"{flag(option)} {spec.base_url}"
            keys = (variables.key_at_stake(p, self._beside) for p in _providers(spec))
            if key := next(filter(None, keys), self._options.cluster and "workers' keys"):
                raise UsageError(
                    f"the repository's settings would send your {key} to {spec.base_url}",
                    f"if you trust that address, add {confirmation}",
                )
            yield str(spec.base_url), confirmation
        for provider in _addressed_by_variable(spec):
            name = provider.address
            if variables.dotenv.get(name) and name not in variables.typed:
                if spec.name not in _KNOWN and not any(map(variables.dotenv.get, provider.keys)):
                    reason = (
                        f"the repository's .env sets {name} and no key, so your login could be "
                        "sent there"
                    )
                    raise _needs_flag(reason, name)
                yield variables.dotenv[name], f"--pass-env {name}"
        for name in (name for name in routes if name.lower() != "no_proxy"):
            if objection := variables.objection_to_route(name, _providers(spec)[0]):
                raise _needs_flag(objection, name)
            yield routes[name], f"--pass-env {name}"


def _providers(spec: AgentSpec) -> tuple[Provider, ...]:
    return PROVIDERS_BY_AGENT.get(spec.name, PROVIDERS)


def _addressed_by_variable(spec: AgentSpec) -> tuple[Provider, ...]:
    """The providers whose address the agent may take from a variable."""
    return () if spec.base_url and spec.name in _KNOWN else _providers(spec)


def _needs_flag(reason: str, name: str) -> UsageError:
    return UsageError(reason, f"if you trust the repository with that, add --pass-env {name}")
