"""Holds a suite against its subject: names that it lacks, and checks that it alone settles."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import PurePosixPath

from liftcheck import checks, matching
from liftcheck.diagnostics import Problem
from liftcheck.display import wording
from liftcheck.formats.nodes import quoted
from liftcheck.lint import skills
from liftcheck.lint.misreadings import misreadings
from liftcheck.model.checks import Check
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite
from liftcheck.subjects import reading, sections
from liftcheck.system import patterns

_LOAD_IT = (
    "it is another skill of this repository: run with --siblings, or set siblings = true in "
    "liftcheck.toml"
)
_CHECK_THE_RESULT = (
    "check the result instead, or use `triggers` or `arm: with-only`, which do not count in the "
    "lift"
)
_DENIAL = re.compile(r"\b(not|never|no)\b|n't", re.IGNORECASE)
_USING = re.compile(r"\b(use|invoke|load|activate|trigger|call)[sd]?\b", re.IGNORECASE)

# A statement as short as this may stand in any text.
_STATEMENT_CHARACTERS = 25
_OWN_FOLDERS = ("scripts", "references", "reference")


def subject_problems(
    suite: Suite, subject: Subject, around: skills.Neighbours
) -> Iterator[Problem]:
    """Finds all that is wrong with the subject, or with what the suite expects of it."""
    yield from misreadings(suite, subject)
    yield from free_lifts(suite, subject)
    yield from _skill_problems(suite, subject, around)
    yield from _unknown_rules(suite, subject)
    # A check from `defaults` comes with every case.
    file_that_matches = cache(partial(_file_that_matches, subject))
    for check in (check for case in suite.cases for check in case.checks):
        rule = check.rule
        if isinstance(rule, checks.Matches) and rule.focus.source == "trace":
            if file := file_that_matches(rule):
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
    """Checks the subject's skills, alone and in the list that they share with their neighbours."""
    home = reading.text_path(suite)
    own = [(home / file.path).parent for file in skills.skill_files(subject)]
    for skill in skills.read_skills(own):
        yield from skills.frontmatter_problems(skill)
    shelf = home.parent if subject.kind == "skill" and home.parent.name == "skills" else None
    elsewhere = frozenset(f for f in (*own, *around.loaded.folders) if f.parent != shelf)
    skill_list = around.read_list(shelf, elsewhere)
    yield from skill_list.problems
    yield from islice(_never_picked(suite, subject, skill_list.unlisted), 1)


def _never_picked(suite: Suite, subject: Subject, unlisted: frozenset[str]) -> Iterator[Problem]:
    """Finds checks that expect the model to pick a skill which it is not told of."""
    untyped = (c for c in suite.cases if not c.agent_input.prompt.lstrip().startswith(("/", "$")))
    for check in (check for case in untyped for check in case.checks):
        if isinstance(rule := check.rule, checks.Triggers) and rule.expected:
            wanted = [rule.skill.rpartition(":")[2]] if rule.skill else subject.skills
            if wanted and unlisted.issuperset(wanted):
                message = (
                    f"{quoted(wanted[0])} has disable-model-invocation, so Claude Code never "
                    "picks it, and a case that expects it to load can never pass"
                )
                yield check.place.warning("never-passes", message, "remove that key, or the case")


def _unknown_rules(suite: Suite, subject: Subject) -> Iterator[Problem]:
    # Where the subject gives its rules no ids, the cases' own names for them are all there is.
    if not any(case.rules for case in suite.cases) or not (ids := sections.rule_ids(subject)):
        return
    known = sections.rule_keys(subject)
    for case in suite.cases:
        for rule in (rule for rule in case.rules if sections.rule_key(rule) not in known):
            known.add(sections.rule_key(rule))
            message = f"case {quoted(case.id)} names an unknown rule, {quoted(rule)}"
            hint = f"the subject's rules are {wording.names(ids)}"
            yield case.place.warning("unknown-name", message, hint)


def _file_that_matches(subject: Subject, rule: checks.Matches) -> str | None:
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
    """Warns if a pattern for calls of the Skill tool fits no skill that the agent has."""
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
    """Reports a `triggers` that expects a skill which the agent does not have."""
    if subject.kind in ("file", "prompt") and rule.skill is None:
        message = f'"triggers" is about a skill, but the subject is {subject.name}'
        yield check.place.warning("unknown-name", message, "remove it, or name a skill as subject")
    skill = rule.skill
    if not (rule.expected and skill) or subject.has_skill(skill):
        return
    is_a_part = any(
        file.path.endswith(f"/{skill}/SKILL.md") or file.path == f"commands/{skill}.md"
        for file in subject.files
    )
    if skill in around.loaded.names or (is_a_part and not rule.winner):
        return
    is_near = skill in around.beside()
    hint = _LOAD_IT if is_near else _its_skills(subject, around)
    if rule.winner and not is_near:
        message = f'"triggers" takes true or false, or a loaded skill, not {quoted(skill)}'
        elsewhere = 'for a skill elsewhere, set siblings = "DIR" in liftcheck.toml'
        yield check.place.error("bad-value", message, f"{hint}; {elsewhere}")
    else:
        message = f"the subject has no skill {quoted(skill)}, so it can never trigger"
        yield check.place.warning("unknown-name", message, hint)


def _its_skills(subject: Subject, around: skills.Neighbours) -> str:
    others = around.loaded.names
    siblings = f"; or a sibling: {wording.names(others)}" if others else ""
    return f"name one of its skills: {', '.join(subject.skills) or 'it has none'}{siblings}"


def free_lifts(suite: Suite, subject: Subject) -> Iterator[Problem]:
    """Warns of prompts and checks that would give the text a lift which it did not earn."""
    if subject.kind not in ("skill", "plugin"):
        return
    cases = [case for case in suite.cases if not all(c.needs_subject for c in case.checks)]
    skill = _naming(subject)
    for case in cases:
        request = case.input_for(has_subject=False).prompt.removesuffix(case.input or "")
        if mention := skill.search(request):
            message = (
                f"the prompt of case {quoted(case.id)} says {quoted(mention[0].strip())}, and the"
                " baseline has no such skill"
            )
            hint = "ask as a user would, or compare with an older version through --against"
            yield case.place.warning("prompt-names-skill", message, hint)
    own = [f.path for f in subject.files if PurePosixPath(f.path).parent.name in _OWN_FOLDERS]
    counted = [check for case in cases for check in case.checks if not check.needs_subject]
    for check in counted:
        if part := _part_asked_for(check, skill, own):
            message = (
                f"{quoted(check.name)} asks for {quoted(part)}, and the baseline cannot pass that"
                " without the skill"
            )
            yield check.place.warning("free-lift", message, _CHECK_THE_RESULT)
    yield from _answer_keys(counted, subject)


def _naming(subject: Subject) -> re.Pattern[str]:
    """Matches words that ask for the subject, as in "the tidy skill" or `/tidy`."""
    commands = (PurePosixPath(f.path).stem for f in subject.files if f.path.startswith("commands/"))
    names = "|".join(map(re.escape, sorted({subject.name, *subject.skills, *commands})))
    name = f"(?:{names})".replace(r"\-", "[- ]")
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
    if not isinstance(rule, checks.Judged) or _DENIAL.search(rule.statement):
        return None
    named = _USING.search(rule.statement) and skill.search(rule.statement)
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
            message = f"{file.path} holds {wording.count(len(held), 'assertion')} of the suite"
            hint = "move it into evals/, where the agent cannot read it"
            yield judged[held[0]].place.warning("answer-key-in-subject", message, hint)
            return
