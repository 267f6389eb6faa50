"""liftcheck's own format: evals/cases.yaml, .json or .csv, or one file a case in evals/cases/."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, closest, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.evals_json import read_trigger_cases
from liftcheck.formats.fixtures import fixture_folders
from liftcheck.formats.native import answers, header
from liftcheck.formats.native.case import CaseReader, Keys
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.native.layout import (
    SUFFIXES,
    Layout,
    is_surely_suite,
    layout_at,
    looks_like_suite,
    read_document,
)
from liftcheck.formats.native.sheet import likely_columns
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.reader import Claim, Search
from liftcheck.formats.values import Fields, Log, Value, claim_id
from liftcheck.model.suite import Case, Loaded, Suite


def read(path: Path, search: Search) -> Claim | None:
    if layout := layout_at(path, search):
        return _SuiteReader(layout, search).read()
    if path.suffix.lower() not in SUFFIXES or path.name == "case.yaml" or path.is_dir():
        return None
    if looks_like_suite(path) if path.parent.name.lower() == "evals" else is_surely_suite(path):
        # It may be an old copy, and running that would double the cost.
        message = "this looks like a suite, but only runs when it is named on the command line"
        hint = "call it cases.yaml, or move it into evals/cases/"
    elif path.name.lower() == "cases.csv" and "prompt" in (likely_columns(path) or ()):
        message = "this sheet has prompts, but no column of checks, so it does not run"
        hint = "add a column such as must_keep or judge, or move it to evals/fixtures/"
    else:
        return None
    return Claim(Loaded(problems=(Place(shown(path)).warning("not-run", message, hint),)))


class _SuiteReader:
    def __init__(self, layout: Layout, search: Search) -> None:
        self._layout = layout
        self._search = search
        self._log = Log()
        reach = layout.outer_root or layout.root
        self._top = top = search.top if reach.is_relative_to(search.top) else reach
        suite_files = (*layout.files, layout.home / "evals.json")
        self._disk = SuiteFiles(layout.root, layout.home, top, suite_files, layout.outer_root)
        self._cases = CaseReader(self._disk, self._log, search.custom_keys)
        self._ids: dict[str, Place] = {}
        self._count = 0
        self._characters = 0
        # Whether every id is known, so that a reference to another one is a fault of its own.
        self._whole = True
        self._wants_subject = True

    def read(self) -> Claim:
        layout, log = self._layout, self._log
        fields, entries = self._main()
        suite = self._suite(fields)
        if suite.subject is not None and suite.subject.is_dir():
            self._disk.hide_name(suite.subject.name)
        defaults = self._defaults(fields)
        read = [self._case(entry, None, defaults) for entry in entries]
        for file in layout.case_files:
            read += self._case_file(file, defaults)
        cases = [case for case in read if case is not None]
        if not read and not layout.triggers and not log.errors:
            place = Place(shown(layout.files[0]))
            log.add(
                place.error("no-cases", "the suite has no cases", "add some with `liftcheck init`")
            )
        cases = answers.join_references(
            cases, layout.references, self._ids if self._whole else None, log
        )
        cases, positive = answers.share_labels(cases, fields, log)
        cases += self._triggers()
        if layout.only is not None:
            wanted = {shown(f) for f in layout.case_files if f.is_relative_to(layout.only)}
            cases = [case for case in cases if case.place.file in wanted]
            self._count = len(cases)
        suite = structs.replace(
            suite,
            cases=tuple(cases),
            private=self._private(suite.subject),
            positive_label=positive,
            check_only=self._lack_of_subject(suite, fields),
            read_from=(layout.home, *fixture_folders(layout.home.parent), *self._disk.read_from),
        )
        self._require_tags(suite)
        loaded = Loaded((suite,), tuple(dict.fromkeys(log.problems)), 1, self._count)
        return Claim(loaded, (*layout.files, *(p for p in self._disk.used if p != layout.root)))

    def _document(self, file: Path, key: str) -> Value | None:
        node = self._log.run(read_document, file)
        self._whole = self._whole and node is not None
        return None if node is None else Value(node, key, self._log)

    def _main(self) -> tuple[Fields, list[Value]]:
        """Reads the suite's own keys, and its cases."""
        main = self._layout.main
        for other in main[1:]:
            message = f"both {main[0].name} and {other.name} are here"
            self._log.add(Place(shown(other)).error("duplicate-id", message, "keep one of them"))
            self._whole = False
        document = self._document(main[0], "cases") if main else None
        if document is None or document.node.value is None:
            return Fields(Node({}, "", 1), self._log), []
        keys = (document.node.mapping or {}).keys()
        if document.node.mapping is None or ("id" in keys and "cases" not in keys):
            return document.holding({}), self._entries(document)
        fields = self._header(document)
        return fields, self._entries(fields["cases"]) if "cases" in fields else []

    def _header(self, document: Value) -> Fields:
        values: dict[str, Value] = {}
        for pair in document.pairs():
            if pair.key in self._cases.readers and pair.key not in header.KEYS:
                message = f"{quoted(pair.key)} is a key of a case, and does nothing here"
                pair.error("unknown-key", message, 'move it under "defaults" or into a case')
                self._whole = False
            elif pair.key == "$schema":
                continue
            elif (name := pair.known_as(header.KEYS, header.MISNOMERS)) is not None:
                if pair.node.value is not None:
                    values[name] = pair
                elif name == "subject":
                    self._wants_subject = False
            elif pair.key in ("tests", "evals") and "cases" not in (document.node.mapping or ()):
                message = f"the cases are listed under {quoted(pair.key)}"
                pair.error("misspelt-key", message, 'rename it to "cases"')
                self._whole = False
            elif not pair.key.startswith(("x-", "_", ".")):
                self._cases.warn_of_unknown([pair])
        return document.holding(values)

    def _entries(self, value: Value) -> list[Value]:
        if value.node.text is not None:
            value.wrong("a list of cases", "start each case with `- id:`")
            return []
        by_id = value.node.mapping and all(node.mapping for node in value.node.mapping.values())
        if by_id:
            return value.pairs()
        return [item for item in value.items() if item.node.value is not None]

    def _defaults(self, fields: Fields) -> Keys:
        self._log.about = "defaults: "
        pairs = fields.read("defaults", Value.pairs) or []
        for pair in [pair for pair in pairs if pair.key == "id"]:
            pair.error("unknown-key", 'an "id" cannot be a default', "remove it")
        defaults = self._cases.keys(pairs)
        self._cases.warn_of_unknown(defaults.unknown)
        self._log.about = ""
        shared = [fields[key] for key in ("mocks", "shell") if key in fields]
        if "review" in fields and fields["review"].is_flag():
            shared.append(fields["review"])
        return defaults.over(self._cases.keys(shared))

    def _case_file(self, file: Path, defaults: Keys) -> Iterator[Case | None]:
        document = self._document(file, "cases")
        if document is None:
            self._count += 1
            yield None
        elif document.node.items is not None:
            for entry in self._entries(document):
                yield self._case(entry, None, defaults)
        elif file.suffix.lower() != ".jsonl":
            yield self._case(document, shown(Path(file.stem)), defaults)

    def _case(self, entry: Value, file_id: str | None, defaults: Keys) -> Case | None:
        self._count += 1
        if self._characters > limits.SUITE_PROMPT_CHARACTERS:
            return None
        if entry.node.mapping is None:
            message = f"a case is a mapping of keys, not {entry.node.describe()}"
            entry.error("bad-value", message, "write `id: ...` and `prompt: ...`")
            return None
        typed = entry.node.get("id")
        implied = file_id if entry.key == "cases" else entry.key
        case_id = ((typed.text if typed else implied) or "").strip()
        self._log.about = f"case {quoted(case_id)}: " if case_id else f"case {self._count}: "
        errors = self._log.errors
        case = self._cases.case(entry, case_id, defaults)
        self._log.about = ""
        self._weigh(case)
        if case_id:
            self._register(case_id, typed.place if typed else entry.place)
        else:
            self._whole = False
            misspelt = any(closest(key, ["id"]) for key in entry.node.mapping if key != "id")
            if not misspelt and (typed is None or typed.text == ""):
                message = f'case {self._count} has no "id"'
                self._log.add(
                    entry.place.error("missing-key", message, "give it a short, lasting name")
                )
        return case if self._log.errors == errors else None

    def _weigh(self, case: Case | None) -> None:
        """Counts a prompt towards the limit, since a long default one is copied into every case."""
        self._characters += len(case.agent_input.prompt) if case else 0
        if case and self._characters > limits.SUITE_PROMPT_CHARACTERS:
            limit = f"{limits.SUITE_PROMPT_CHARACTERS:,}"
            message = f"with this case, the prompts pass the limit of {limit} characters"
            self._log.add(case.place.error("too-large", message, "split the suite"))
            self._whole = False

    def _register(self, case_id: str, place: Place) -> bool:
        return self._log.run(claim_id, case_id, place, self._ids)

    def _triggers(self) -> list[Case]:
        joined: list[Case] = []
        for file in self._layout.triggers:
            cases, count = self._log.run(read_trigger_cases, file)
            self._count += count
            joined += [case for case in cases if self._register(case.id, case.place)]
        return joined

    def _suite(self, fields: Fields) -> Suite:
        layout, root = self._layout, self._layout.root
        path = layout.main[0] if layout.main else layout.case_files[0]
        if not layout.main:
            path = layout.home / path.relative_to(layout.home).parts[0]
        fields.read("version", header.version)
        find = partial(
            header.named_subject, root=root, home=layout.outer_root or layout.home, top=self._top
        )
        has_none = "subject" in fields and fields["subject"].node.text == "none"
        subject = None if has_none else fields.read("subject", find)
        if "subject" in fields and "instructions" in fields:
            message = 'both "subject" and "instructions" name the text under test'
            fields["instructions"].error("two-subjects", message, "keep one of them")
        elif self._wants_subject and not fields.has_any("subject", "instructions"):
            place, has_tools = Place(shown(path)), "tools" in fields
            subject = header.implied_subject(root, place, self._log, has_tools=has_tools)
            if subject is None and not has_tools and root != self._top:
                subject = locate.skill_called(root.name, layout.outer_root or root, self._search)
            if subject is None and (outer := layout.outer_root):
                subject = header.implied_subject(outer, place, self._log, has_tools=has_tools)
        if (live := fields.get("live")) and "tools" not in fields:
            live.error("missing-key", '"live" needs a server to call', 'add "tools"')
        named = subject if subject is not None and subject.is_dir() else root
        name = Path(named.name, root.name if layout.outer_root and named.name != root.name else "")
        roots = (root, layout.outer_root or root)
        return Suite(
            fields.read("name", Value.word) or shown(name),
            "native",
            path,
            root,
            (),
            subject,
            fields.read("instructions", lambda value: header.instructions(value, roots)),
            fields.read("tools", lambda value: header.tools(value, roots, live)),
            scoring=fields.read("scoring", header.scoring) or "all",
            review_questions=fields.read("review", header.review) or (),
        )

    def _lack_of_subject(self, suite: Suite, fields: Fields) -> tuple[Problem, ...]:
        """Warns of a suite with no subject, unless no skill is near and it is only for `grade`."""
        is_named = suite.subject or fields.has_any("subject", "instructions", "tools")
        if is_named or not self._wants_subject:
            return ()
        if not (skills := locate.skills_under(suite.root, self._search)):
            return ()
        message = "the suite names no subject, so `run` has nothing to compare"
        hint = f"add a line such as subject: {skills[0].relative_to(suite.root)}"
        return (Place(shown(suite.path)).warning("no-subject", message, hint),)

    def _private(self, subject: Path | None) -> tuple[Path, ...]:
        layout = self._layout
        own = layout.files if layout.home == layout.root else (layout.home,)
        if layout.outer_root and not (subject and subject.is_relative_to(layout.home.parent)):
            own = (layout.home.parent,)
        if subject is None or not subject.is_dir():
            return own
        inside = [
            path
            for path in self._disk.used
            if subject in path.parents and not any(map(path.is_relative_to, own))
        ]
        # A page or a script that the skill itself names stays part of the skill.
        text = (read_text(subject / "SKILL.md", []) or "") if inside else ""
        return (*own, *(p for p in inside if p.name not in text and p.name != "SKILL.md"))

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
                self._log.add(case.place.error("missing-tag", message, hint))
