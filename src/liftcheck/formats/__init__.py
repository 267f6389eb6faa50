"""Every file that users write, read into the model."""

from liftcheck.formats.benchmarks import read_benchmark
from liftcheck.formats.discovery import load
from liftcheck.formats.outputs import read_outputs
from liftcheck.formats.reader import Claim, Reader, Search
from liftcheck.formats.settings import SETTINGS_FILES, Settings, read_env, read_settings

__all__ = [
    "SETTINGS_FILES",
    "Claim",
    "Reader",
    "Search",
    "Settings",
    "load",
    "read_benchmark",
    "read_env",
    "read_outputs",
    "read_settings",
]
