"""Does this text make the agent better? Only the names here are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liftcheck.agents.python import Request
    from liftcheck.api import (
        AblateResult,
        AuditResult,
        CheckResult,
        ImproveResult,
        Result,
        ablate,
        arun,
        audit,
        check,
        grade,
        improve,
        init,
        load_run,
        prove,
        run,
    )
    from liftcheck.authoring.init.result import InitResult
    from liftcheck.diagnostics import LiftcheckError, Problem, SuiteError, UsageError

__all__ = [
    "AblateResult",
    "AuditResult",
    "CheckResult",
    "ImproveResult",
    "InitResult",
    "LiftcheckError",
    "Problem",
    "Request",
    "Result",
    "SuiteError",
    "UsageError",
    "ablate",
    "arun",
    "audit",
    "check",
    "grade",
    "improve",
    "init",
    "load_run",
    "prove",
    "run",
]


def __getattr__(name: str) -> object:
    # On use, since the command line and the child processes import this package too.
    if name in __all__:
        for home in ("diagnostics", "api", "agents.python", "authoring.init.result"):
            if public := getattr(import_module(f"liftcheck.{home}"), name, None):
                return public
    raise AttributeError(f"module 'liftcheck' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
