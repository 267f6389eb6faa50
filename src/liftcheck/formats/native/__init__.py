"""liftcheck's own format: evals/cases.yaml, .json or .csv, or one file a case in evals/cases/."""

from pathlib import Path
from typing import get_args

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import Place, closest, shown
from liftcheck.formats.evals_json import read_trigger_cases
from liftcheck.formats.fixtures import fixture_folders
from liftcheck.formats.native import answers, header, subject
from liftcheck.formats.native.case import CaseReader, Keys
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.native.layout import Layout, layout_at, passed_over, read_document
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.reader import Claim, Search
from liftcheck.formats.values import Fields, Log, Value, claim_id, has_errors
from liftcheck.model.suite import Case, Loaded, Scoring, Suite


def read(path: Path, search: Search) -> Claim | None:
    layout = layout_at(path, search)
    return _SuiteReader(layout, search).read() if layout else passed_over(path)


class _SuiteReader:
    def __init__(self, layout: Layout, search: Search) -> None:
        self._layout = layout
        self._search = search
        self._log = Log()
        self._disk = SuiteFiles(layout, search.top, self._log)
        self._cases = CaseReader(self._disk, search.custom_keys)
        self._ids: dict[str, Place] = {}
        self._count = 0
        self._characters = 0

    def read(self) -> Claim:
        layout, log, disk = self._layout, self._log, self._disk
        fields, entries = self._main()
        suite = self._suite(fields)
        if suite.subject and suite.subject.is_dir():
            disk.hidden_names.add(suite.subject.name)
        defaults = self._defaults(fields)
        entries += (entry for file in layout.case_files for entry in self._case_file(file))
        cases = [case for entry in entries if (case := self._case(entry, defaults))]
        if not entries and not layout.triggers and not has_errors(log):
            place, hint = Place(shown(layout.files[0])), "add some with `liftcheck init`"
            log.error(place, "no-cases", "the suite has no cases", hint)
        cases = answers.join_references(cases, layout.references, self._ids, log)
        cases, positive = answers.share_labels(cases, fields)
        cases += self._triggers()
        if layout.only is not None:
            wanted = {shown(f) for f in layout.case_files if f.is_relative_to(layout.only)}
            cases = [case for case in cases if case.place.file in wanted]
            self._count = len(cases)
        suite = structs.replace(
            suite,
            cases=tuple(cases),
            private=subject.private_paths(suite.subject, layout, disk.used),
            positive_label=positive,
            check_only=subject.lack_of(suite, fields, self._search),
            read_from=(layout.home, *fixture_folders(layout.home.parent), *disk.read_from),
        )
        self._require_tags(suite)
        taken = (*layout.files, *(path for path in disk.used if path != layout.root))
        return Claim(Loaded((suite,), tuple(log), 1, self._count), taken)

    def _main(self) -> tuple[Fields, list[Value]]:
        """Reads the suite's own keys, and lists the cases of its main file."""
        main = self._layout.main
        for other in main[1:]:
            message = f"both {main[0].name} and {other.name} are here"
            self._log.error(Place(shown(other)), "duplicate-id", message, "keep one of them")
        node = (main and read_document(main[0], self._log)) or Node(None, "", 1)
        document = Value(node, "cases", self._log)
        if node.mapping is None or ("id" in node.mapping and "cases" not in node.mapping):
            return Fields(document.with_node(Node(None, "", 1))), _entries(document)
        fields = self._header(document)
        return fields, _entries(fields["cases"])

    def _header(self, document: Value) -> Fields:
        values: dict[str, Value] = {}
        for pair in document.pairs():
            if pair.key in self._cases.readers and pair.key not in header.KEYS:
                message = f"{quoted(pair.key)} is a key of a case, and does nothing here"
                pair.error("unknown-key", message, 'move it under "defaults" or into a case')
            elif name := pair.known_as(header.KEYS, header.MISNOMERS):
                values[name] = pair
            elif pair.key in ("tests", "evals") and "cases" not in (document.node.mapping or ()):
                message = f"the cases are listed under {quoted(pair.key)}"
                pair.error("misspelt-key", message, 'rename it to "cases"')
            elif not pair.key.startswith(("x-", "_", ".")):
                self._cases.warn_of_unknown([pair])
        return Fields(document, {name: pair for name, pair in values.items() if pair})

    def _suite(self, fields: Fields) -> Suite:
        """Builds the suite from its own keys, as yet without cases."""
        layout, root = self._layout, self._layout.root
        fields["version"].read(header.version)
        under_test = subject.find(fields, layout, self._disk.top, self._search)
        if "live" in fields and "tools" not in fields:
            fields["live"].error("missing-key", '"live" needs a server to call', 'add "tools"')
        named = under_test if under_test and under_test.is_dir() else root
        name = Path(named.name, root.name if layout.outer_root and named.name != root.name else "")
        return Suite(
            fields["name"].read(Value.word) or shown(name),
            "native",
            layout.path,
            root,
            (),
            under_test,
            fields["instructions"].read(header.instructions, layout),
            fields["tools"].read(header.tools, layout, fields["live"]),
            scoring=fields["scoring"].read(Value.choice, get_args(Scoring)) or "all",
            review_questions=fields["review"].read(header.review) or (),
        )

    def _defaults(self, fields: Fields) -> Keys:
        self._log.about = "defaults: "
        defaults = self._cases.keys(fields["defaults"].read(Value.pairs) or [])
        if "id" in defaults.places:
            message = 'an "id" cannot be a default'
            self._log.error(defaults.places["id"], "unknown-key", message, "remove it")
        self._cases.warn_of_unknown(defaults.unknown)
        self._log.about = ""
        shared = ("mocks", "shell", "review") if fields["review"].is_flag() else ("mocks", "shell")
        return defaults.over(self._cases.keys([fields[key] for key in shared if key in fields]))

    def _case_file(self, file: Path) -> list[Value]:
        if (node := read_document(file, self._log)) is None:
            self._count += 1
            return []
        if node.items is not None or file.suffix.lower() == ".jsonl":
            return _entries(Value(node, "cases", self._log))
        return [Value(node, shown(Path(file.stem)), self._log)]

    def _case(self, entry: Value, defaults: Keys) -> Case | None:
        """Reads a case. The entry's key is its id, unless it gives one."""
        self._count += 1
        if self._characters > limits.SUITE_PROMPT_CHARACTERS:
            return None
        if entry.node.mapping is None:
            message = f"a case is a mapping of keys, not {entry.node.describe()}"
            entry.error("bad-value", message, "write `id: ...` and `prompt: ...`")
            return None
        typed = entry.node.get("id")
        case_id = ((typed.text if typed else entry.key) or "").strip()
        self._log.about = f"case {quoted(case_id)}: " if case_id else f"case {self._count}: "
        case = self._log.attempt(self._cases.case, entry, case_id, defaults)
        self._log.about = ""
        # A long default prompt is copied into every case.
        self._characters += len(case.agent_input.prompt) if case else 0
        if self._characters > limits.SUITE_PROMPT_CHARACTERS:
            limit = f"{limits.SUITE_PROMPT_CHARACTERS:,}"
            message = f"with this case, the prompts pass the limit of {limit} characters"
            entry.error("too-large", message, "split the suite")
        if case_id:
            is_new = claim_id(case_id, (typed or entry).place, self._ids, self._log)
            return case if is_new else None
        is_misspelt = any(closest(key, ["id"]) for key in entry.node.mapping if key != "id")
        if not is_misspelt and (typed is None or typed.text == ""):
            message = f'case {self._count} has no "id"'
            entry.error("missing-key", message, "give it a short, lasting name")
        return None

    def _triggers(self) -> list[Case]:
        joined: list[Case] = []
        for file in self._layout.triggers:
            cases, count = read_trigger_cases(file, self._log)
            self._count += count
            joined += cases
        return [case for case in joined if claim_id(case.id, case.place, self._ids, self._log)]

    def _require_tags(self, suite: Suite) -> None:
        required = self._search.require_tag
        if required is True:
            skills = suite.subject.glob("skills/*/SKILL.md") if suite.subject else ()
            required = tuple(sorted(skill.parent.name for skill in skills)) or (suite.name,)
        triggers = set(map(shown, self._layout.triggers))
        for case in suite.cases if required else ():
            if set(case.tags).isdisjoint(required or ()) and case.place.file not in triggers:
                message = f"case {quoted(case.id)} lacks its component's tag, so --tag skips it"
                hint = f"add one of these tags: {', '.join(required or ())}"
                self._log.error(case.place, "missing-tag", message, hint)


def _entries(cases: Value) -> list[Value]:
    """Lists the cases, each under its id where they are a mapping by id."""
    if cases.node.text is not None:
        cases.wrong("a list of cases", "start each case with `- id:`")
        return []
    if cases.node.mapping and all(node.mapping for node in cases.node.mapping.values()):
        return cases.pairs()
    return [Value(item.node, "", item.log, item.place) for item in cases.items() if item]
