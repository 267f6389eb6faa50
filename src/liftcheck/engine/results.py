"""Where a command's results go: the store, and `--out`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from liftcheck import reports
from liftcheck.diagnostics import CutShortError, LiftcheckError, UsageError
from liftcheck.model.record import ComparisonRecord, Run
from liftcheck.model.result import Notice
from liftcheck.options import Options
from liftcheck.store import Store, exported

_NAME_ANOTHER = "name a folder that can be written"


class Results:
    """Nothing is created before `begin`, so a command that is refused leaves no trace."""

    def __init__(
        self, run_id: str, store: Store, options: Options, closing: AsyncExitStack
    ) -> None:
        self.out = Path(options.out).expanduser().resolve() if options.out else None
        self._run_id = run_id
        self._store = store
        self._options = options
        self._closing = closing
        self._has_begun = False
        self._comparisons = 0
        self._out_files: Sequence[str] = exported.RUN_FILES

    def claim(self, names: Sequence[str]) -> None:
        """Reserves these files of `--out` in place of a run's, and refuses any of the user's."""
        self._out_files = names
        if self.out:
            with self._failing_as(UsageError, _NAME_ANOTHER):
                exported.require_replaceable(self.out, names)

    def begin(self) -> None:
        """Opens both places, once, before the first call, so that a bad one costs nothing."""
        if self._has_begun:
            return
        if self.out and not self._options.dry_run:
            with self._failing_as(UsageError, _NAME_ANOTHER):
                self.out.mkdir(parents=True, exist_ok=True)
                exported.begin(self.out, self._run_id, self._out_files)
        self._closing.enter_context(self._store.database.connected())
        if not self._options.dry_run:
            self._store.begin(self._run_id)
        self._has_begun = True

    def new_ids(self, count: int) -> list[str]:
        """Names the next comparisons. A command's only one has the id of the run."""
        first, self._comparisons = self._comparisons + 1, self._comparisons + count
        if self._comparisons == 1:
            return [self._run_id] * count
        return [f"{self._run_id}.{number}" for number in range(first, self._comparisons + 1)]

    def finish(self, records: Sequence[ComparisonRecord], passed_over: Sequence[Notice]) -> Run:
        """Gathers the comparisons into a run, and writes it to `--out` if that was given."""
        run = Run(records, passed_over=passed_over)
        if self.out:
            self.begin()
            judgements = [
                judgement
                for record in records
                for judgement in self._store.outcomes.judgements(record.result.id)
            ]
            hint = f"the run is in the store: see `liftcheck report {run.id}`"
            with self._failing_as(CutShortError, hint):
                summary = reports.render("md", records)
                exported.write_run(self.out, run, summary, judgements, self._options.shard)
        return run

    def write_out(self, files: Callable[[], Mapping[str, str]]) -> None:
        """Writes the files of a result that is no comparison to `--out`, if that was given."""
        if self.out:
            self.begin()
            hint = "the trials are in the store, so the same command need not pay again"
            with self._failing_as(CutShortError, hint):
                exported.write_files(self.out, files())

    @contextmanager
    def _failing_as(self, kind: type[LiftcheckError], hint: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise kind(f"cannot write to --out {self.out}: {error.strerror}", hint) from error
