"""Suites and results that were written for other tools."""

from liftcheck.formats.foreign import json_suite, plugin_eval
from liftcheck.formats.foreign.benchmark import read_benchmark
from liftcheck.formats.foreign.json_suite import read_trigger_cases
from liftcheck.formats.reader import Reader

__all__ = ["READERS", "read_benchmark", "read_trigger_cases"]

READERS: tuple[Reader, ...] = (plugin_eval.read, json_suite.read)
