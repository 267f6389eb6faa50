"""The grid of cases, each with its trials in both arms."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain

from liftcheck.display import wording
from liftcheck.display.wording import one_line
from liftcheck.model.record import CaseInfo, ComparisonRecord
from liftcheck.model.result import CaseResult
from liftcheck.model.sampling import Confirmation
from liftcheck.reports import diffs, tables
from liftcheck.reports.html import files, trials
from liftcheck.reports.html.entries import Expandable, ExpandableList, TextLimit
from liftcheck.reports.html.trials import TrialView

_FILTERS = ("regressed", "fixed", "failing", "flaky", "errors")
# Cases after this many trials stay unparsed text until they are opened.
_TRIALS_PARSED_AT_ONCE = 300


@dataclass(frozen=True)
class CaseView:
    """One row of the grid, and what it opens on."""

    info: CaseInfo
    # None for a case of another shard.
    result: CaseResult | None
    was_run: bool
    # By arm, the baseline first.
    trials: dict[str, list[TrialView]]
    confirmations: list[Confirmation]
    limit: TextLimit

    @cached_property
    def standing(self) -> str:
        if not (self.result and self.was_run):
            return "not run"
        standing = tables.standing(self.result)
        claim = {"improved": "fix", "declined": "regression"}.get(standing)
        refuted = {fresh.claim for fresh in self.confirmations if fresh.outcome == "dropped"}
        return "unconfirmed" if claim in refuted else standing

    @cached_property
    def filters(self) -> list[str]:
        """The filters that list this case."""
        if self.result is None:
            return []
        statuses = ({view.status for view in views} for views in self.trials.values())
        applies = {
            "regressed": self.standing in ("regressed", "suspect", "declined"),
            "fixed": self.standing in ("fixed", "improved"),
            "failing": self.result.candidate.fails,
            "flaky": any({"pass", "fail"} <= seen for seen in statuses),
            "errors": any(tally.errors for tally in tables.tallies(self.result)),
        }
        return list(filter(applies.get, _FILTERS))

    @cached_property
    def samples(self) -> dict[str, int]:
        """By filter, the sample that best shows what the filter is about."""
        old = {v.sample: v.score for v in self.trials.get("baseline", ()) if v.score is not None}
        changes = {
            view.sample: view.score - old[view.sample]
            for view in self.trials["candidate"]
            if view.score is not None and view.sample in old
        }
        samples = {}
        if min(changes.values(), default=0) < 0:
            samples["regressed"] = min(changes, key=changes.__getitem__)
        if max(changes.values(), default=0) > 0:
            samples["fixed"] = max(changes, key=changes.__getitem__)
        for view in self._candidate_first():
            for name in {"fail": ("failing", "flaky"), "error": ("errors",)}.get(view.status, ()):
                samples.setdefault(name, view.sample)
        return samples

    @cached_property
    def opens_on(self) -> dict[str, int]:
        """By arm, the sample that is shown first: the most telling one, if the arm has it."""
        telling = (self.samples.get(name) for name in (*self.filters, "failing", "fixed"))
        wanted = next(filter(None, telling), None)
        return {
            arm: min(views, key=lambda view: view.sample != wanted).sample
            for arm, views in self.trials.items()
            if views
        }

    @cached_property
    def fresh_names(self) -> dict[int, str]:
        """Names the confirming samples F1, F2 and so on, alike in both arms."""
        samples = sorted({view.sample for view in self._candidate_first() if view.confirming})
        return {sample: f"F{number}" for number, sample in enumerate(samples, start=1)}

    def gist(self) -> str:
        """The prompt, where the id says nothing."""
        return wording.case_name(self.info, 160).removeprefix(one_line(self.info.id, 160))

    def why(self) -> str:
        """The most frequent reason. A judged check is called by its statement."""
        reason = "".join(tables.why(self.result)[:1]) if self.result else ""
        for check in (check for view in self.trials["candidate"] for check in view.checks):
            if check.statement and reason.startswith(f"{check.name}: "):
                return one_line(check.statement.rstrip(".") + reason.removeprefix(check.name), 160)
        return one_line(reason, 160)

    def searched(self) -> str:
        """What the search field looks in, beside the row's own text and the replies."""
        texts = [one_line(self.info.prompt)]
        for view in self._candidate_first():
            failed = (check for check in view.checks if check.status != "pass")
            texts += [view.problem or "", *(f"{c.statement or c.name}: {c.reason}" for c in failed)]
        return "\n".join(dict.fromkeys(filter(None, texts)))[: self.limit.total]

    def task(self) -> Iterator[tuple[str, list[diffs.Piece]]]:
        """Yields what the agent was given, under labels. The input marks what replies lost."""
        info = self.info
        lost = [phrase for view in self._candidate_first() for phrase in view.lost]
        for label, text in (
            ("System", info.system),
            ("History", wording.history(info)),
            ("Prompt", wording.request(info)),
            ("Input", info.input),
            *(("Follow-up", turn) for turn in info.follow_ups),
            ("Reference", info.reference),
        ):
            if text:
                marked = diffs.Marked(self.limit.clipped(text), lost if label == "Input" else ())
                yield label, marked.pieces()

    def fixtures(self) -> ExpandableList:
        return self.limit.listed(
            Expandable(
                f.path, wording.count(f.size, "byte"), texts=(("", f.text),) if f.text else ()
            )
            for f in self.info.fixtures
        )

    def _candidate_first(self) -> Iterator[TrialView]:
        return chain(*reversed(self.trials.values()))


class Grid:
    """All the cases of one comparison, those that most need a look first."""

    def __init__(self, record: ComparisonRecord, prefix: str, limit: TextLimit) -> None:
        result = record.result
        infos = {info.id: info for info in record.spec.cases}
        views = defaultdict[tuple[str, str], dict[int, TrialView]](dict)
        weights = defaultdict[files.Sample, list[files.Weight]](list)
        # How often each case and arm made a call that no mock or shell pattern foresaw.
        self.unexpected = Counter[tuple[str, str, str]]()
        for trial in record.trials():
            view = trials.view(trial, infos[trial.case], limit)
            views[trial.case, trial.arm][trial.sample] = view
            weights[trial.case, trial.sample].append(files.weight(trial))
            self.unexpected.update((trial.case, trial.arm, call) for call in view.unexpected)

        results = {case.id: case for case in tables.by_urgency(result)}
        not_run, confirmations = set(result.not_run), defaultdict(list)
        for fresh in result.confirmations:
            confirmations[fresh.id].append(fresh)
        self.cases = []
        for name in dict.fromkeys([*results, *infos]):
            by_arm = {
                arm: sorted(views[name, arm].values(), key=lambda view: view.sample)
                for arm in tables.arms(result)
            }
            info, was_run = infos[name], name not in not_run
            case = CaseView(info, results.get(name), was_run, by_arm, confirmations[name], limit)
            self.cases.append(case)

        # Trials are read again, since whole files are too large to keep until they are chosen.
        held = files.samples_held(self._samples_by_interest(), weights)
        for trial in record.trials() if held else ():
            if (trial.case, trial.sample) in held:
                whole = limit.listed(files.entries(trial, held=True))
                views[trial.case, trial.arm][trial.sample].files = whole

        self.anchors = {name: f"{prefix}-case-{n}" for n, name in enumerate(infos, start=1)}
        self.names = {
            name: f"case {words}" if name.isdecimal() else words
            for name, words in tables.case_names(record.spec).items()
        }
        self.filters = {name: sum(name in case.filters for case in self.cases) for name in _FILTERS}
        self.tags = sorted({tag for info in infos.values() for tag in info.tags})
        sizes = (max(1, sum(map(len, case.trials.values()))) for case in self.cases)
        self.parsed_cases = sum(size <= _TRIALS_PARSED_AT_ONCE for size in accumulate(sizes))

    def _samples_by_interest(self) -> dict[files.Sample, None]:
        """Lists each sample once, first those that the cases open on."""
        opening = ((c.info.id, sample) for c in self.cases for sample in c.opens_on.values())
        others = (
            (c.info.id, view.sample) for c in self.cases for view in chain(*c.trials.values())
        )
        return dict.fromkeys(chain(opening, others))
