"""`pytest --liftcheck`: each suite is a test, and the selected ones share one run."""

import io
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pytest
from rich.console import Console

from liftcheck.cli.run import run as run_command
from liftcheck.diagnostics import LiftcheckError
from liftcheck.display.wording import one_line
from liftcheck.engine.plan import commands
from liftcheck.model import gates
from liftcheck.model.record import Run
from liftcheck.model.suite import Suite
from liftcheck.project import Project
from liftcheck.reports import summary
from liftcheck.system.threads import complete

_WIDTH = 100


class Suites:
    """The plugin that collects the suites, and holds the run that their tests share."""

    def __init__(self, config: pytest.Config) -> None:
        if getattr(config.option, "dist", "no") != "no":
            raise pytest.UsageError(
                "--liftcheck runs all suites within one budget, which several workers cannot "
                "share. Add -n0; liftcheck's own --jobs runs trials at once"
            )
        self._options = _options(config)
        self._verbose = bool(self._options.pop("verbose") or config.get_verbosity() > 1)
        here = config.invocation_params.dir
        # `testpaths` says where the Python tests are, and suites lie beside their skills.
        named = config.args if config.args_source is config.ArgsSource.ARGS else ["."]
        paths = ((here / argument.partition("::")[0]).resolve() for argument in named)
        self._roots = [path for path in paths if path.exists() and path.suffix != ".py"]
        self._path = Path(os.path.commonpath(self._roots or [here]))
        # By file. One with errors gives a single test, which fails with them.
        self.suites: defaultdict[Path, list[Suite]] = defaultdict(list)
        self.errors: defaultdict[Path, list[str]] = defaultdict(list)
        self._uncollected: set[Path] = set()
        self._run: Run | LiftcheckError | None = None
        try:
            self._project = Project(self._path)
        except LiftcheckError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_collection(self) -> None:
        if not self._roots:
            return
        loaded = self._project.load(self._roots)
        for suite in loaded.suites:
            is_folder = suite.path.is_dir() and suite.cases
            file = Path(suite.cases[0].place.file) if is_folder else suite.path
            self.suites[file.resolve()].append(suite)
        for problem in loaded.problems:
            if problem.severity == "error" and problem.code != "no-suite":
                message = self._project.masker.mask(str(problem))
                self.errors[Path(problem.file).resolve()].append(message)
        self._uncollected = {*self.suites, *self.errors}

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "SuiteFile | None":
        if (file := file_path.resolve()) not in self._uncollected:
            return None
        self._uncollected.remove(file)
        return SuiteFile.from_parent(parent, path=file_path, plugin=self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """Adds those that pytest's walk does not reach, as under `.claude`, before -k selects."""
        for file in sorted(self._uncollected):
            if collector := self.pytest_collect_file(file, session):
                items += collector.collect()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if isinstance(self._run, Run) and self._run.records:
            terminalreporter.section("liftcheck")
            for record in self._run.records:
                headline = f"{record.spec.suite_path}: {record.result.headline}"
                terminalreporter.line(one_line(headline, 1_000))

    def test(self, suite: Path, session: pytest.Session) -> None:
        """Passes, fails or skips by the suite's part of the shared run."""
        run = self._shared_run(session)
        if isinstance(run, LiftcheckError):
            pytest.fail(self._project.masker.mask(str(run)), pytrace=False)
        path = self._project.relative(suite)
        records = [record for record in run.records if record.spec.suite_path == path]
        if not records:
            why = " ".join(notice.message for notice in run.passed_over)
            pytest.skip("a dry run" if run.forecasts else why or "none of its cases was chosen")
        if gates.exit_code(records) != gates.FINE:
            console = Console(file=(text := io.StringIO()), width=_WIDTH, color_system=None)
            console.print(summary.of(Run(records), verbose=self._verbose), crop=False)
            pytest.fail(text.getvalue(), pytrace=False)

    def _shared_run(self, session: pytest.Session) -> Run | LiftcheckError:
        if self._run is None:
            # Should it be cut off, as by a time-out, the next test must not start it again.
            self._run = LiftcheckError("the run that all suites share was cut off")
            tests = (item for item in session.items if isinstance(item, SuiteTest))
            chosen = [t.suite for t in tests if t.suite and not t.get_closest_marker("skip")]
            try:
                self._run = complete(commands.run(self._path, self._options, suites=chosen))
            except LiftcheckError as error:
                self._run = error
        return self._run


class SuiteFile(pytest.File):
    def __init__(self, *, plugin: Suites, **node: Any) -> None:
        super().__init__(**node)
        self.plugin = plugin

    def collect(self) -> Iterator["SuiteTest"]:
        file = self.path.resolve()
        if file in self.plugin.errors:
            yield SuiteTest.from_parent(self, name="invalid", plugin=self.plugin, suite=None)
            return
        for suite in self.plugin.suites[file]:
            yield SuiteTest.from_parent(self, name=suite.name, plugin=self.plugin, suite=suite.path)


class SuiteTest(pytest.Item):
    def __init__(self, *, plugin: Suites, suite: Path | None, **node: Any) -> None:
        super().__init__(**node)
        self.plugin, self.suite = plugin, suite
        self.add_marker("liftcheck")
        self.extra_keyword_matches.add(self.nodeid)

    def runtest(self) -> None:
        if self.suite is None:
            pytest.fail("\n".join(self.plugin.errors[self.path.resolve()]), pytrace=False)
        self.plugin.test(self.suite, self.session)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"liftcheck: {self.name}"


def _options(config: pytest.Config) -> dict[str, Any]:
    """Reads `--liftcheck-args` as the flags of `liftcheck run`."""
    typed = config.getoption("liftcheck_args") or config.getini("liftcheck_args")
    try:
        options = run_command.make_context("liftcheck run", shlex.split(typed)).params
    except (click.ClickException, ValueError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else error
        raise pytest.UsageError(f"--liftcheck-args: {message}") from None
    if (options.pop("path"), options.pop("json"), options.pop("open")) != (".", None, None):
        raise pytest.UsageError("--liftcheck-args takes no path, --json or --open")
    return options | ({"changed": True} if options["changed"] == "" else {})
