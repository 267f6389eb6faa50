"""The case folders of `claude plugin eval`."""

from liftcheck.formats.foreign.plugin_eval.suite import read

__all__ = ["read"]
