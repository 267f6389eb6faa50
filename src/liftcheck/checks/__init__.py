"""Every check, and the grading of a transcript with them."""

from liftcheck.checks.base import Grading
from liftcheck.checks.calls import CallOrder, CallPattern, Calls, MaxCalls, Triggers
from liftcheck.checks.focus import FileExists, Judged, Matches
from liftcheck.checks.grading import grade, grade_text, judge_again
from liftcheck.checks.reply import (
    Equals,
    JsonSchema,
    Label,
    Literals,
    MaxChange,
    MaxFirstLine,
    MaxLenRatio,
    MinLines,
    MustHaveAny,
    MustKeep,
    MustNot,
    Unchanged,
)
from liftcheck.checks.scoring import combined, possible_scores
from liftcheck.checks.script import Custom, Script, script_function
from liftcheck.checks.test_command import TestCommand

__all__ = [
    "CallOrder",
    "CallPattern",
    "Calls",
    "Custom",
    "Equals",
    "FileExists",
    "Grading",
    "JsonSchema",
    "Judged",
    "Label",
    "Literals",
    "Matches",
    "MaxCalls",
    "MaxChange",
    "MaxFirstLine",
    "MaxLenRatio",
    "MinLines",
    "MustHaveAny",
    "MustKeep",
    "MustNot",
    "Script",
    "TestCommand",
    "Triggers",
    "Unchanged",
    "combined",
    "grade",
    "grade_text",
    "judge_again",
    "possible_scores",
    "script_function",
]
