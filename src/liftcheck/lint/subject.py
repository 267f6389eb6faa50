"""Parts of a subject that agents will misread, and checks that its text alone settles."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec import structs

from liftcheck import checks, matching, subjects
from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.display import wording
from liftcheck.display.wording import count
from liftcheck.formats.documents import parse_json, parse_markdown
from liftcheck.formats.nodes import quoted
from liftcheck.lint import skills
from liftcheck.model.checks import Check
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite
from liftcheck.system import patterns

_SETTINGS_FILE = re.compile(
    r"\.(claude|codex)-plugin/plugin\.json|gemini-extension\.json|hooks/hooks\.json|\.mcp\.json"
)
_SKILL_FILE = re.compile(r"(skills/[^/]+/)?SKILL\.md")
_SHELVED_SKILL_FILE = re.compile(r"(skills/)?[^/]+/SKILL\.md")
_LOAD_IT = (
    "it is another skill of this repository: run with --siblings, or set siblings = true in "
    "liftcheck.toml"
)

# A statement as short as this may stand in any text.
_STATEMENT_CHARACTERS = 25
_OWN_FOLDERS = ("scripts", "references", "reference")


def misreadings(suite: Suite, subject: Subject) -> list[Problem]:
    """Warns of files that some agents will not load, or will not get as they were written."""
    problems: list[Problem] = []
    paths = subjects.source_files(suite, subject) if subject.kind in ("skill", "plugin") else {}
    for file in subject.files if paths else ():
        if _is_skill_file(file.path, subject):
            parse_markdown(file.text, shown(paths[file.path]), problems)
        elif subject.kind == "plugin" and _SETTINGS_FILE.fullmatch(file.path):
            parse_json(file.text, shown(paths[file.path]), problems)
    warnings = [
        structs.replace(p, severity="warning", message=f"{p.message}, so an agent may not load it")
        for p in problems
    ]
    return warnings + subjects.omissions(suite, subject)


def _is_skill_file(path: str, subject: Subject) -> bool:
    return bool((_SHELVED_SKILL_FILE if subject.own_names else _SKILL_FILE).fullmatch(path))


def subject_problems(
    suite: Suite, subject: Subject, around: skills.Neighbours
) -> Iterator[Problem]:
    yield from misreadings(suite, subject)
    yield from free_lifts(suite, subject)
    yield from _skill_problems(suite, subject, around)
    in_trace: dict[tuple[str, str, str], str | None] = {}
    for check in (check for case in suite.cases for check in case.checks):
        rule = check.rule
        if isinstance(rule, checks.Matches) and rule.focus.source == "trace":
            if (key := (rule.pattern, rule.flavour, rule.flags)) not in in_trace:
                in_trace[key] = _file_that_matches(rule, subject)
            if file := in_trace[key]:
                message = (
                    f"the trace pattern {quoted(rule.pattern)} also occurs in {file},"
                    " which enters the trace when the skill loads"
                )
                hint = "match the reply, a file or a tool call instead"
                yield check.place.warning("never-fails", message, hint)
        elif isinstance(rule, checks.Calls) and rule.call.tool == "Skill" and rule.min:
            yield from _unknown_skill_call(check, rule.call.input_match, subject, around)
        elif isinstance(rule, checks.Triggers):
            yield from _unknown_trigger(check, rule, subject, around)


def _skill_problems(suite: Suite, subject: Subject, around: skills.Neighbours) -> Iterator[Problem]:
    paths = subjects.source_files(suite, subject) if subject.kind in ("skill", "plugin") else {}
    folders = [path.parent for name, path in paths.items() if _is_skill_file(name, subject)]
    own = skills.read_skills(folders)
    for skill in own:
        yield from skills.frontmatter_problems(skill)
    is_shelved = subject.kind == "skill" and folders[0].parent.name == "skills"
    shelf = folders[0].parent if is_shelved else None
    list_problems, unlisted = around.lists.of([*folders, *around.loaded.folders], shelf)
    yield from list_problems
    for case in suite.cases if unlisted else ():
        for check in case.checks:
            if isinstance(check.rule, checks.Triggers) and check.rule.expected:
                wanted = (
                    [check.rule.skill.rpartition(":")[2]] if check.rule.skill else subject.skills
                )
                typed = case.agent_input.prompt.lstrip().startswith(("/", "$"))
                if wanted and unlisted.issuperset(wanted) and not typed:
                    message = (
                        f"{quoted(wanted[0])} has disable-model-invocation, so Claude Code never "
                        "picks it, and a case that expects it to load can never pass"
                    )
                    yield check.place.warning(
                        "never-passes", message, "remove that key, or the case"
                    )
                    return


def _file_that_matches(rule: checks.Matches, subject: Subject) -> str | None:
    for file in subject.files:
        if PurePosixPath(file.path).name == "SKILL.md":
            # A trace holds the text as a JSON string.
            for text in (file.text, json.dumps(file.text, ensure_ascii=False)[1:-1]):
                with suppress(patterns.PatternError):
                    if patterns.found(rule.pattern, text, rule.flavour, rule.flags):
                        return file.path
    return None


def _unknown_skill_call(
    check: Check, pattern: str | None, subject: Subject, around: skills.Neighbours
) -> Iterator[Problem]:
    paths = [PurePosixPath(file.path) for file in subject.files]
    names = {
        *subject.skills,
        *around.loaded.names,
        *(path.parent.name for path in paths if path.name == "SKILL.md" and path.parent.name),
        *(path.stem for path in paths if path.parts[0] == "commands"),
    }
    # A pattern about the skill's arguments cannot be tried without them.
    if not pattern or not names or "args" in pattern or any(name in pattern for name in names):
        return
    spellings = (spelling for name in names for spelling in (name, f"{subject.name}:{name}"))
    calls = (matching.compact({"skill": spelling}) for spelling in spellings)
    with suppress(patterns.PatternError):
        if not any(patterns.found(pattern, call, "javascript") for call in calls):
            message = f"{quoted(pattern)} fits no skill of the subject, so it can never pass"
            is_near = any(name in pattern for name in around.beside())
            hint = _LOAD_IT if is_near else _its_skills(subject, around)
            yield check.place.warning("unknown-name", message, hint)


def _unknown_trigger(
    check: Check, rule: checks.Triggers, subject: Subject, around: skills.Neighbours
) -> Iterator[Problem]:
    if subject.kind in ("file", "prompt") and rule.skill is None:
        message = f'"triggers" is about a skill, but the subject is {subject.name}'
        yield check.place.warning("unknown-name", message, "remove it, or name a skill as subject")
    elif rule.expected and rule.skill and rule.skill.rpartition(":")[2] not in subject.skills:
        if rule.skill in around.loaded.names:
            return
        if not rule.winner and any(
            file.path.endswith(f"/{rule.skill}/SKILL.md")
            or file.path == f"commands/{rule.skill}.md"
            for file in subject.files
        ):
            return
        is_near = rule.skill in around.beside()
        hint = _LOAD_IT if is_near else _its_skills(subject, around)
        if rule.winner and not is_near:
            message = f'"triggers" takes true or false, or a loaded skill, not {quoted(rule.skill)}'
            elsewhere = 'for a skill elsewhere, set siblings = "DIR" in liftcheck.toml'
            yield check.place.error("bad-value", message, f"{hint}; {elsewhere}")
        else:
            message = f"the subject has no skill {quoted(rule.skill)}, so it can never trigger"
            yield check.place.warning("unknown-name", message, hint)


def _its_skills(subject: Subject, around: skills.Neighbours) -> str:
    others = around.loaded.names
    siblings = f"; or a sibling: {wording.names(others)}" if others else ""
    return f"name one of its skills: {', '.join(subject.skills) or 'it has none'}{siblings}"


def free_lifts(suite: Suite, subject: Subject) -> Iterator[Problem]:
    """Warns of lifts that the text did not earn: one of each kind, as it is a suite's habit."""
    if subject.kind not in ("skill", "plugin"):
        return
    cases = [case for case in suite.cases if not all(c.needs_subject for c in case.checks)]
    skill = _naming(subject)
    told = [
        (case.place, f"the prompt of case {quoted(case.id)} says {quoted(mention[0].strip())}")
        for case in cases
        if (mention := skill.search(_request(case.input_for(has_subject=False).prompt, case.input)))
    ]
    hint = "ask as a user would, or compare with an older version through --against"
    yield from _once(told, "prompt-names-skill", "the baseline has no such skill", hint)
    own = [
        file.path for file in subject.files if PurePosixPath(file.path).parent.name in _OWN_FOLDERS
    ]
    counted = [check for case in cases for check in case.checks if not check.needs_subject]
    asked = [
        (check.place, f"{quoted(check.name)} asks for {quoted(part)}")
        for check in counted
        if (part := _part_asked_for(check, skill, own))
    ]
    hint = (
        "check the result instead, or use `triggers` or `arm: with-only`, which do not count in "
        "the lift"
    )
    yield from _once(asked, "free-lift", "the baseline cannot pass that without the skill", hint)
    yield from _answer_keys(counted, subject)


def _request(prompt: str, text_to_work_on: str | None) -> str:
    return prompt.removesuffix(text_to_work_on or "")


def _naming(subject: Subject) -> re.Pattern[str]:
    commands = (PurePosixPath(f.path).stem for f in subject.files if f.path.startswith("commands/"))
    names = {subject.name, *subject.skills, *commands}
    name = (
        "(?:" + "|".join(re.escape(known).replace(r"\-", "[- ]") for known in sorted(names)) + ")"
    )
    return re.compile(
        rf"(?<![\w-]){name}[`'\"*]* (?:skill|plugin)\b|\b(?:skill|plugin):? [`'\"*]*{name}(?![\w-])"
        rf"|(?<![^\s`(])[/$](?:[\w-]+:)?{name}(?![\w/-]|\.\w)|{name}/SKILL\.md"
        r"|\b(?:use|using|follow|invoke|load) (?:the|this|your) skill(?=[.,:]| to | and )",
        re.IGNORECASE,
    )


def _part_asked_for(check: Check, skill: re.Pattern[str], own_files: list[str]) -> str | None:
    """Names the skill itself, or one of its scripts or pages, where the check wants it used."""
    rule = check.rule
    if isinstance(rule, checks.Calls) and rule.min:
        text = matching.compact(rule.call.arguments) + (rule.call.input_match or "")
        names = (PurePosixPath(path).name for path in own_files)
        return next((name for name in names if name in text.replace("\\", "")), None)
    if not isinstance(rule, checks.Judged) or re.search(
        r"\b(not|never|no)\b|n't", rule.statement, re.I
    ):
        return None
    if re.search(r"\b(use|invoke|load|activate|trigger|call)[sd]?\b", rule.statement, re.I):
        named = skill.search(rule.statement)
        if named and "skill" in named[0].lower():
            return named[0]
    tails = ("/".join(path.split("/")[-2:]) for path in own_files)
    return next((tail for tail in tails if tail in rule.statement), None)


def _answer_keys(counted: list[Check], subject: Subject) -> Iterator[Problem]:
    """Finds assertions in the subject's data files. A suite is often written from its pages."""
    judged = {c.rule.statement: c for c in counted if isinstance(c.rule, checks.Judged)}
    statements = [text for text in judged if len(text) >= _STATEMENT_CHARACTERS]
    for file in subject.files if statements else ():
        is_page = file.path.endswith(".md") and not re.search("eval|grad|bench|result", file.path)
        if is_page or file.path.endswith("SKILL.md") or file.is_binary:
            continue
        text = file.text
        if held := [statement for statement in statements if statement in text]:
            message = f"{file.path} holds {count(len(held), 'assertion')} of the suite"
            hint = "move it into evals/, where the agent cannot read it"
            yield judged[held[0]].place.warning("answer-key-in-subject", message, hint)
            return


def _once(instances: list[tuple[Place, str]], code: str, why: str, hint: str) -> Iterator[Problem]:
    if instances:
        (place, message), more = instances[0], len(instances) - 1
        also = f" (and {more} more like it)" if more else ""
        yield place.warning(code, f"{message}{also}, and {why}", hint)
