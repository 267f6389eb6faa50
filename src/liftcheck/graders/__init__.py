"""Applies a case's checks to a transcript."""

from liftcheck.graders.grading import Grading, grade, grade_text
from liftcheck.graders.script_host import script_function
from liftcheck.graders.shape import schema_problem

__all__ = ["Grading", "grade", "grade_text", "schema_problem", "script_function"]
