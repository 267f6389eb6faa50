"""The assertions of an `evals.json` case, as checks: in code where the form allows, else judged."""

import re
from collections.abc import Iterator

from liftcheck import checks
from liftcheck.checks.calls import calls_the_subject
from liftcheck.diagnostics import Problem
from liftcheck.formats.evals_json.unused import Unused
from liftcheck.formats.fixtures import Staged
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Fields, Value
from liftcheck.model.checks import Check, Focus, Rule
from liftcheck.system import patterns

USUAL_LISTS = ("expectations", "assertions", "expected_behavior", "expected", "anti_assertions")
# The name of any other key of a case tells what kind of list it holds.
_STATEMENTS = re.compile(
    r"(?!.*(baseline|without|bad|wrong|fail|neg|anti|not?_|skip|disabled|old_|optional))"
    r"(.*_)?(assert(ion)?s?|expectations?|criteria|rubrics?)|expects?|checks|checklist"
    r"|((expected|required|desired|key|quality|output)_)?(behaviou?rs?|checks)"
    r"|graders|scorers|evaluators|validators"
    r"|expected|(must|should)(_do|_have|_include|_mention)?"
)
_TO_AVOID = re.compile(
    r"(forbidden|prohibited|disallowed|unexpected|unwanted|undesired|negative|fail(ure)?)"
    r"(_(assertions|expectations|criteria|checks|behaviou?rs?|actions|modes|conditions))?"
    r"|(must|should)_not(_do|_have|_include|_mention)?|red_flags"
    r"|anti_(patterns?|behaviou?rs?|expectations|criteria)"
)
_WANTED_STRINGS = re.compile(
    r"((must|should|expected|output)_)?contains?|(expected|required)_(keywords|strings|phrases)"
)
_FORBIDDEN_STRINGS = re.compile(
    r"((must|should|expected|output)_)?not_contains?|forbidden_(keywords|strings|phrases|words)"
)

# The quoted part holds no quote of its own kind, so "contains 'a' or contains 'b'" is judged.
_TEXT_PHRASE = re.compile(
    r"""(contains|does not contain|starts with|ends with) +(?:'([^']+)'|"([^"]+)")""", re.I
)
_REGEX_PHRASE = re.compile(r"matches (?:regex|pattern) +/(.+)/([ims]*)", re.I | re.S)
_LINES_PHRASE = re.compile(r"has at least ([0-9]{1,9}) lines?", re.I)
_SKILL_PHRASE = re.compile(r"SKILL_(NOT_)?LOADED: *([\w:-]+)")

# A `type`, less what it says of where to look and of negation, and the test that it stands for.
_WHERE = re.compile(r"^(output|content|response|reply|text|file)_(?=(not_)?(con|inc|mat|reg|equ))")
_NEGATION = re.compile(r"(?:^|(?<=_))(?:does_not|not|no)_|_not$")
_TESTS = {
    **dict.fromkeys(("contains", "contain", "icontains", "includes", "include"), "contains"),
    **dict.fromkeys(("contains_phrase", "contains_text", "contains_all", "substring"), "contains"),
    **dict.fromkeys(("must_contain", "must_include", "string_match"), "contains"),
    **dict.fromkeys(("contains_any", "icontains_any"), "contains any"),
    **dict.fromkeys(("regex", "regex_match", "contains_pattern", "pattern"), "matches"),
    **dict.fromkeys(("matches", "match", "matches_regex", "must_match"), "matches"),
    # Their own runner gives these to `grep -iE`.
    **dict.fromkeys(("content", "must"), "grep"),
    **dict.fromkeys(("equals", "exact", "exact_match"), "equals"),
    "exit_success": "replies",
    "starts_with": "starts with",
    "ends_with": "ends with",
    **dict.fromkeys(("file_exists", "file_created", "file_absent"), "file"),
    **dict.fromkeys(("tool_call", "tool_called", "tool_use", "tool_used"), "tool"),
    **dict.fromkeys(("skill_loaded", "skill_triggered", "skill_used"), "skill"),
}
_JUDGED_TYPES = re.compile(r"semantic|llm(_.*)?|(.*_)?(rubric|judge)|qualitative|behaviou?r(al)?")
_SENTENCES = ("text", "assertion", "statement", "criterion", "criteria", "expectation", "rubric")
_OPERANDS = ("value", "values", "pattern", "patterns", "phrase", "regex", "substring", "expected")
_POSIX_CLASSES = {"space": r"\s", "digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9"}
_REPLY = ("output", "response", "reply", "last_message", "stdout")


def snake_case(key: str) -> str:
    return re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", key).lower()


def holds_assertions(key: str) -> bool:
    strings = (_WANTED_STRINGS, _FORBIDDEN_STRINGS)
    return holds_statements(key) or any(kind.fullmatch(key) for kind in strings)


def holds_statements(key: str) -> bool:
    """Tells whether the key holds sentences for a judge, as against strings to look for."""
    return key in USUAL_LISTS or bool(_STATEMENTS.fullmatch(key) or _TO_AVOID.fullmatch(key))


class AssertionReader:
    """Reads one case's assertions. `staged` are its fixtures, which an assertion may name."""

    def __init__(self, staged: Staged, unused: Unused, problems: list[Problem]) -> None:
        self._staged = staged
        self._unused = unused
        self._problems = problems

    def lists(self, fields: Fields) -> list[Check]:
        keys = dict.fromkeys((*USUAL_LISTS, *filter(holds_assertions, fields)))
        return [check for key in keys for check in self._list(fields, key) if check]

    def _list(self, fields: Fields, key: str) -> Iterator[Check | None]:
        node = fields.node.get(key)
        if node is None or (key not in USUAL_LISTS and isinstance(node.value, bool | int | float)):
            return
        fields.take(key)
        own = filter(None, map(node.get, ("type", "description", *_SENTENCES)))
        if node.mapping and not any(part.text for part in own):
            # Lists under names of their own, or one sentence for each name.
            inner = Fields(node, self._problems)
            yield from self.lists(inner)
            for name in inner.unused():
                if " " in (node.mapping[name].text or "") and (sentence := inner.take(name)):
                    yield self._item(sentence, key)
            self._unused.add_rest(inner, "case")
            return
        for item in [node] if node.items is None else node.items:
            yield None if item.value in (None, {}) else self._item(item, key)

    def _item(self, node: Node, key: str) -> Check | None:
        if node.mapping is not None:
            return self._mapping(Fields(node, self._problems), key)
        if node.text is None:
            message = f"an assertion must be a sentence or a mapping, not {node.describe()}"
            self._problems.append(node.place.error("bad-value", message, "give each its own item"))
            return None
        if not (text := node.text.strip()):
            return None
        if _WANTED_STRINGS.fullmatch(key):
            return _check(f"contains {text}", checks.MustHaveAny(((text,),)), node)
        if _FORBIDDEN_STRINGS.fullmatch(key):
            return _check(f"does not contain {text}", checks.MustNot((text,)), node)
        if _TO_AVOID.fullmatch(key):
            return _check(f"{key}: {text}", checks.Judged(_avoiding(text, key)), node)
        return _check(text, self._phrase(text, node) or checks.Judged(text), node)

    def _phrase(self, sentence: str, node: Node) -> Rule | None:
        """Reads a sentence that needs no judge as a rule, if it is one."""
        if phrase := _TEXT_PHRASE.fullmatch(sentence):
            verb, text = phrase[1].lower(), phrase[2] or phrase[3]
            if verb == "contains":
                return checks.MustHaveAny(((text,),))
            if verb == "does not contain":
                return checks.MustNot((text,))
            return checks.Matches(_pattern(verb, [text]), flags="i")
        if phrase := _REGEX_PHRASE.fullmatch(sentence):
            return self._valid(checks.Matches(phrase[1], flags=phrase[2].lower()), node)
        if phrase := _LINES_PHRASE.fullmatch(sentence):
            return checks.MinLines(int(phrase[1]))
        if phrase := _SKILL_PHRASE.fullmatch(sentence):
            return checks.Triggers(not phrase[1], phrase[2])
        return None

    def _mapping(self, fields: Fields, key: str) -> Check | None:
        kind = snake_case((fields.text("type") or "").strip())
        sentence_key = fields.first(*_SENTENCES, "description")
        sentence = (fields.text(sentence_key) or "").strip()
        operand = fields.first(*_OPERANDS)
        if not kind and not sentence:
            # `{"contains": "x"}`
            kind = operand = next((name for name in fields.typed_keys if _test_of(name)[0]), "")
        test, negated = _test_of(kind)
        negated = negated or any(keys.fullmatch(key) for keys in (_TO_AVOID, _FORBIDDEN_STRINGS))
        negated ^= _is_negated(fields)
        if test and operand not in fields and sentence_key == "text" and self._file_key(fields):
            operand = "text"
        rule = self._typed(fields, test, operand, negated) if test else None
        if rule is None and not sentence and _JUDGED_TYPES.fullmatch(kind):
            sentence = (fields.text(fields.first("value", "prompt", "question")) or "").strip()
        label = sentence or _name(fields)
        if rule is None and test and sentence:
            self._unused.add(f"the type {quoted(kind)}", "assertion", fields.place("type"))
        if rule is None:
            rule = self._sentence(fields, sentence or ("" if test else label), kind, negated)
        weight = fields.node.get("weight")
        if weighed := bool(weight and type(weight.value) in (int, float) and weight.value != 0):
            fields.take("weight")
        self._unused.add_rest(fields, "assertion")
        if rule is None:
            return None
        shown = ", ".join(_texts(fields.node.get(operand)))
        verb = f"does not {test.replace('matches', 'match').replace('contains', 'contain')}"
        label = label or getattr(rule, "statement", f"{verb if negated else test} {shown}".strip())
        weighing = fields.read("weight", Value.positive) if weighed else None
        return _check(label, rule, fields.node, weighing or 1.0)

    def _sentence(self, fields: Fields, text: str, kind: str, negated: bool) -> Rule | None:
        """Reads an assertion that has only words to go by."""
        own = fields.node.get("check")
        if own and own.text and not negated:
            if rule := self._phrase(own.text.strip(), own):
                fields.take("check")
                return rule
            if text in ("", _name(fields)):
                text = fields.text("check") or ""
        if not text:
            self._report_empty(fields, kind)
            return None
        if negated:
            text = _avoiding(text, kind) if _test_of(kind)[1] else f"This is not so: {text}"
        elif not self._file_key(fields) and (rule := self._phrase(text, fields.node)):
            return rule
        focus = self._focus(fields)
        return checks.Judged(text, focus if focus and focus.source == "file" else None)

    def _report_empty(self, fields: Fields, kind: str) -> None:
        what = f"an assertion of type {quoted(kind)}" if kind else "an assertion"
        if kind and (fields.unused() or not (_test_of(kind)[0] or _JUDGED_TYPES.fullmatch(kind))):
            # Another runner's own kind of check. The rest of the suite can still run.
            self._unused.add(f"the type {quoted(kind)}", "assertion", fields.place("type"))
            for key in fields:
                fields.take(key)
        elif _test_of(kind)[0]:
            hint = 'set "value" or "pattern" to text'
            fields.error("type", "missing-key", f"{what} has no text to look for", hint)
        else:
            hint = 'add "text", a sentence for the judge'
            fields.error("type", "no-check", f"{what} has nothing that can be checked", hint)

    def _typed(self, fields: Fields, test: str, operand: str, negated: bool) -> Rule | None:
        """Reads an assertion by its type. Returns None where it lacks what the type needs."""
        if test == "replies":
            return checks.Matches(r"\S", "python", "", *_bounds(fields, negated))
        if test == "file":
            path = fields.text(fields.first("path", "file", "glob", "value"))
            return checks.FileExists(self._in_folder(path), not negated) if path else None
        if test == "skill":
            return checks.Triggers(not negated, fields.text(fields.first("skill", "value")))
        if test == "tool":
            tool = fields.text(fields.first("tool", "tool_name", "value", "name")) or ""
            if not re.fullmatch(r"[\w.-]+", tool):
                return None
            regex = fields.text(fields.first("input_match", "pattern"))
            if regex and patterns.problem(regex, "javascript"):
                fields.refuse(fields.first("input_match", "pattern"), "a regex", "mend it")
            return checks.Calls(checks.CallPattern(tool, {}, regex), *_bounds(fields, negated))
        texts, file = _texts(fields.node.get(operand)), fields.node.get(self._file_key(fields))
        if not texts or (file and re.search(r"[*?]", file.text or "*")):
            return None
        fields.take(operand)
        return self._on_text(fields, test, texts, negated)

    def _on_text(self, fields: Fields, test: str, texts: list[str], negated: bool) -> Rule:
        if test == "contains" and any(_flag(fields, key) for key in ("regex", "is_regex")):
            test = "matches"
        exact_case = _flag(fields, "case_sensitive")
        for key in ("ignore_case", "case_insensitive"):
            exact_case = exact_case if (flag := _flag(fields, key)) is None else not flag
        if exact_case is None:
            # The runner of dotnet/skills, whose types these are, ignores case.
            ignores_case = fields.text("type") in ("output_matches", "output_not_matches")
            exact_case = test in ("matches", "equals") and not ignores_case
        flags = (fields.text("flags") or "").replace("g", "")
        flags += "i" * (not exact_case) + "m" * (test == "grep")
        focus, (least, most) = self._focus(fields) or Focus(), _bounds(fields, negated)
        if test.startswith("contains") and (flags, focus) == ("i", Focus()):
            if most == 0:
                return checks.MustNot(tuple(texts))
            if (least, most) == (1, None):
                groups = tuple((text,) for text in texts)
                return checks.MustHaveAny(groups if test == "contains" else (tuple(texts),))
        pattern = _pattern(test, texts, every=most != 0 and test != "contains any")
        flags = "".join(dict.fromkeys(flags))
        return self._valid(
            checks.Matches(pattern, "python", flags, least, most, focus), fields.node
        )

    def _file_key(self, fields: Fields) -> str:
        return next(
            (key for key in ("file", "path", "filename", "output_file") if key in fields), ""
        )

    def _focus(self, fields: Fields) -> Focus | None:
        key = self._file_key(fields) or "target"
        node = fields.node.get(key)
        name = (node and node.text) or ""
        if key == "target" and name in (*_REPLY, "trace", "transcript"):
            fields.take(key)
            return Focus("reply" if name in _REPLY else "trace")
        if not re.fullmatch(r"[^*?]+" if key != "target" else r"[\w./-]+\.\w+", name):
            return None
        fields.take(key)
        return Focus("file", self._in_folder(name))

    def _in_folder(self, typed: str) -> str:
        """Finds a fixture's path in the trial's folder, however much of its old path is given."""
        path = self._staged.rewrite(typed).removeprefix("./")
        paths = [file.path for file in self._staged.files]
        alike = [other for other in paths if other.endswith(f"/{path}")]
        return alike[0] if len(alike) == 1 and path not in paths else path

    def _valid(self, rule: checks.Matches, node: Node) -> Rule:
        if why := patterns.problem(rule.pattern, "python", rule.flags):
            message = f"{quoted(rule.pattern)} is not a valid regex: {why}"
            hint = "write it in Python's syntax"
            self._problems.append(node.place.error("bad-regex", message, hint))
        return rule


def _check(name: str, rule: Rule, node: Node, weight: float = 1.0) -> Check:
    needs_subject = isinstance(rule, checks.Triggers) or calls_the_subject(rule)
    return Check(name, rule, node.place, weight, needs_subject)


def _test_of(kind: str) -> tuple[str, bool]:
    """Finds the test that a `type` stands for, or "", and whether it is negated."""
    plain, negations = _NEGATION.subn("", _WHERE.sub("", kind))
    test = _TESTS.get(_WHERE.sub("", plain), "")
    return test, bool(test) and (bool(negations) != (plain == "file_absent"))


def _flag(fields: Fields, key: str) -> bool | None:
    """Takes a key that is true or false. Any other value is left unread, and so is reported."""
    node = fields.node.get(key)
    return fields.read(key, Value.flag) if node and isinstance(node.value, bool) else None


def _is_negated(fields: Fields) -> bool:
    inverted = [_flag(fields, key) for key in ("negate", "negated", "negative", "invert", "not")]
    wanted = [_flag(fields, key) for key in ("expected", "should_match", "present", "exists")]
    return True in inverted or False in wanted


def _bounds(fields: Fields, negated: bool) -> tuple[int, int | None]:
    if negated:
        return 0, 0
    least = fields.read(fields.first("min", "min_count"), Value.count)
    most = fields.read(fields.first("max", "max_count"), Value.count)
    return (int(most != 0) if least is None else least), most


def _name(fields: Fields) -> str:
    node = fields.node.get(fields.first("name", "label"))
    return ((node and node.text) or "").strip()


def _texts(node: Node | None) -> list[str]:
    items = [] if node is None or isinstance(node.value, bool) else node.items or [node]
    return [item.text or "" for item in items] if all(item.text for item in items) else []


def _pattern(test: str, texts: list[str], every: bool = False) -> str:
    """Builds one regex that finds any of the texts, or `every` one of them."""
    if test == "grep":
        classes = re.compile(rf"\[:({'|'.join(_POSIX_CLASSES)}):\]")
        texts = [
            classes.sub(lambda posix_class: _POSIX_CLASSES[posix_class[1]], text) for text in texts
        ]
    elif test != "matches":
        start = r"\A\s*" * (test in ("starts with", "equals"))
        end = r"\s*\Z" * (test in ("ends with", "equals"))
        texts = [start + re.escape(text) + end for text in texts]
    if len(texts) == 1:
        return texts[0]
    # Python takes `(?i)` only at the very start.
    parts = [re.sub(r"\A(?:\(\?([ims]+)\))?", r"(?\1:", text) + ")" for text in texts]
    if every and test in ("contains", "matches", "grep"):
        return r"\A" + "".join(rf"(?=[\s\S]*?{part})" for part in parts)
    return "|".join(parts)


def _avoiding(text: str, key: str) -> str:
    """Authors word these both as the fault and as its absence."""
    return f'The result is free of the fault that the author lists under "{key}" as: {text}'
