"""The assertions of an `evals.json` case, as checks: in code where the form allows, else judged."""

import re
from collections.abc import Iterator

from liftcheck import checks
from liftcheck.checks.calls import calls_the_subject
from liftcheck.formats.evals_json import keys, unused
from liftcheck.formats.fixtures import Staged
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Fields, Value
from liftcheck.model.checks import Check, Focus, Rule
from liftcheck.system import patterns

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


def read_checks(fields: Fields, staged: Staged) -> list[Check]:
    """Reads a case's lists of assertions. `staged` are its fixtures, which one may name."""
    usual = (key for key in keys.USUAL_LISTS if key in fields)
    names = dict.fromkeys((*usual, *filter(keys.holds_assertions, fields)))
    return [check for key in names for check in _under(key, fields, staged) if check]


def _under(key: str, fields: Fields, staged: Staged) -> Iterator[Check | None]:
    node = fields[key].node
    if key not in keys.USUAL_LISTS and isinstance(node.value, bool | int | float):
        return
    value = fields.take(key)
    own_words = filter(None, map(node.get, ("type", "description", *_SENTENCES)))
    if node.mapping and not any(part.text for part in own_words):
        # Lists under names of their own, or one sentence for each name.
        inner = Fields(value)
        yield from read_checks(inner, staged)
        names = [name for name in inner.unused() if " " in (inner[name].node.text or "")]
        items = [inner.take(name).node for name in names]
        unused.note_rest(inner, "case")
    else:
        items = [item for item in node.listed if item.value not in (None, {})]
    for item in items:
        entry = Value(item, key, value.log)
        yield _of_text(entry) if item.mapping is None else _Assertion(entry, staged).check()


def _of_text(value: Value) -> Check | None:
    key = value.key
    if value.node.text is None:
        message = f"an assertion must be a sentence or a mapping, not {value.node.describe()}"
        value.error("bad-value", message, "give each its own item")
    if not (text := (value.node.text or "").strip()):
        return None
    if keys.WANTED_STRINGS.fullmatch(key):
        return _check(f"contains {text}", checks.MustHaveAny(((text,),)), value)
    if keys.FORBIDDEN_STRINGS.fullmatch(key):
        return _check(f"does not contain {text}", checks.MustNot((text,)), value)
    if keys.TO_AVOID.fullmatch(key):
        return _check(f"{key}: {text}", checks.Judged(_avoiding(text, key)), value)
    return _check(text, _phrase(text, value) or checks.Judged(text), value)


def _phrase(sentence: str, value: Value) -> Rule | None:
    """Reads a sentence that needs no judge as a rule, if it is one."""
    if phrase := _TEXT_PHRASE.fullmatch(sentence):
        verb, text = phrase[1].lower(), phrase[2] or phrase[3]
        if verb == "contains":
            return checks.MustHaveAny(((text,),))
        if verb == "does not contain":
            return checks.MustNot((text,))
        return checks.Matches(_pattern(verb, [text]), flags="i")
    if phrase := _REGEX_PHRASE.fullmatch(sentence):
        return _valid(checks.Matches(phrase[1], flags=phrase[2].lower()), value)
    if phrase := _LINES_PHRASE.fullmatch(sentence):
        return checks.MinLines(int(phrase[1]))
    if phrase := _SKILL_PHRASE.fullmatch(sentence):
        return checks.Triggers(not phrase[1], phrase[2])
    return None


class _Assertion:
    """An assertion that is a mapping."""

    def __init__(self, value: Value, staged: Staged) -> None:
        self._fields = fields = Fields(value)
        self._staged = staged
        self._type = keys.snake_case((fields.text("type") or "").strip())
        self._sentence = (fields.text(*_SENTENCES, "description") or "").strip()
        self._name = (fields.first("name", "label").node.text or "").strip()
        self._file = fields.first("file", "path", "filename", "output_file")
        # What to look for. Beside a file, "text" may be that.
        self._operand = fields.first(*_OPERANDS, *(["text"] if self._file else []))
        if not self._type and not self._sentence:
            # `{"contains": "x"}`
            self._type = next((key for key in fields.typed_keys if _test_of(key)[0]), "")
            self._operand = fields[self._type]
        self._test, by_type = _test_of(self._type)
        by_list = keys.TO_AVOID.fullmatch(value.key) or keys.FORBIDDEN_STRINGS.fullmatch(value.key)
        self._negated = bool(by_type or by_list) != _is_inverted(fields)

    def check(self) -> Check | None:
        fields, test, sentence = self._fields, self._test, self._sentence
        rule = self._by_type() if test else None
        if rule is None:
            if not sentence and _JUDGED_TYPES.fullmatch(self._type):
                sentence = (fields.text("value", "prompt", "question") or "").strip()
            if test and sentence:
                self._note_type()
            rule = self._by_words(sentence or ("" if test else self._name))
        # Any other weight is left unread, and so is reported.
        typed_weight = fields["weight"].node.value
        has_weight = type(typed_weight) in (int, float) and typed_weight != 0
        weight = fields.take("weight").read(Value.positive) if has_weight else None
        unused.note_rest(fields, "assertion")
        if rule is None:
            return None
        name = sentence or self._name or getattr(rule, "statement", "") or self._worded()
        return _check(name, rule, fields.whole, weight or 1.0)

    def _worded(self) -> str:
        """Words an assertion that has no sentence or name."""
        if not (test := self._test):
            return self._fields["check"].node.text or ""
        verb = f"does not {test.replace('matches', 'match').replace('contains', 'contain')}"
        return f"{verb if self._negated else test} {', '.join(_texts(self._operand.node))}".strip()

    def _by_words(self, text: str) -> Rule | None:
        """Reads an assertion that has only words to go by."""
        fields, own = self._fields, self._fields["check"]
        if own.node.text and not self._negated:
            if rule := _phrase(own.node.text.strip(), own):
                fields.take("check")
                return rule
            if text in ("", self._name):
                text = fields.text("check") or ""
        if not text:
            self._report_empty()
            return None
        if self._negated:
            by_type = _test_of(self._type)[1]
            text = _avoiding(text, self._type) if by_type else f"This is not so: {text}"
        elif not self._file and (rule := _phrase(text, fields.whole)):
            return rule
        focus = self._focus()
        return checks.Judged(text, focus if focus.source == "file" else None)

    def _report_empty(self) -> None:
        fields, kind = self._fields, self._type
        what = f"an assertion of type {quoted(kind)}" if kind else "an assertion"
        if kind and (fields.unused() or not (self._test or _JUDGED_TYPES.fullmatch(kind))):
            # Another runner's own kind of check. The rest of the suite can still run.
            self._note_type()
            fields.take_all()
        elif self._test:
            hint = 'set "value" or "pattern" to text'
            fields["type"].error("missing-key", f"{what} has no text to look for", hint)
        else:
            hint = 'add "text", a sentence for the judge'
            fields["type"].error("no-check", f"{what} has nothing that can be checked", hint)

    def _note_type(self) -> None:
        what, place = f"the type {quoted(self._type)}", self._fields["type"].place
        self._fields.log.unapplied.append((what, "assertion", place))

    def _by_type(self) -> Rule | None:
        """Reads an assertion by its type. Returns None where it lacks what the type needs."""
        fields = self._fields
        if self._test == "replies":
            return checks.Matches(r"\S", "python", "", *self._bounds())
        if self._test == "file":
            path = fields.text("path", "file", "glob", "value")
            return checks.FileExists(self._in_folder(path), not self._negated) if path else None
        if self._test == "skill":
            return checks.Triggers(not self._negated, fields.text("skill", "value"))
        if self._test == "tool":
            tool = fields.text("tool", "tool_name", "value", "name") or ""
            if not re.fullmatch(r"[\w.-]+", tool):
                return None
            regex = fields.text("input_match", "pattern")
            if regex and patterns.problem(regex, "javascript"):
                fields.first("input_match", "pattern").wrong("a regex", "mend it")
            return checks.Calls(checks.CallPattern(tool, {}, regex), *self._bounds())
        texts = _texts(self._operand.node)
        if not texts or (self._file and re.search(r"[*?]", self._file.node.text or "*")):
            return None
        fields.take(self._operand.key)
        return self._on_text(texts)

    def _on_text(self, texts: list[str]) -> Rule:
        fields, test = self._fields, self._test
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
        focus, (least, most) = self._focus(), self._bounds()
        if test.startswith("contains") and (flags, focus) == ("i", Focus()):
            if most == 0:
                return checks.MustNot(tuple(texts))
            if (least, most) == (1, None):
                groups = tuple((text,) for text in texts)
                return checks.MustHaveAny(groups if test == "contains" else (tuple(texts),))
        pattern = _pattern(test, texts, every=most != 0 and test != "contains any")
        flags = "".join(dict.fromkeys(flags))
        return _valid(checks.Matches(pattern, "python", flags, least, most, focus), fields.whole)

    def _focus(self) -> Focus:
        where = self._file or self._fields["target"]
        name = where.node.text or ""
        if not self._file and name in (*_REPLY, "trace", "transcript"):
            focus = Focus("reply" if name in _REPLY else "trace")
        elif re.fullmatch(r"[^*?]+" if self._file else r"[\w./-]+\.\w+", name):
            focus = Focus("file", self._in_folder(name))
        else:
            return Focus()
        self._fields.take(where.key)
        return focus

    def _bounds(self) -> tuple[int, int | None]:
        if self._negated:
            return 0, 0
        least = self._fields.take("min", "min_count").read(Value.count)
        most = self._fields.take("max", "max_count").read(Value.count)
        return (int(most != 0) if least is None else least), most

    def _in_folder(self, typed: str) -> str:
        """Finds a fixture's path in the trial's folder, however much of its old path is given."""
        path = self._staged.rewrite(typed).removeprefix("./")
        paths = [file.path for file in self._staged.files]
        alike = [other for other in paths if other.endswith(f"/{path}")]
        return alike[0] if len(alike) == 1 and path not in paths else path


def _valid(rule: checks.Matches, value: Value) -> Rule:
    if why := patterns.problem(rule.pattern, "python", rule.flags):
        message = f"{quoted(rule.pattern)} is not a valid regex: {why}"
        value.error("bad-regex", message, "write it in Python's syntax")
    return rule


def _check(name: str, rule: Rule, value: Value, weight: float = 1.0) -> Check:
    needs_subject = isinstance(rule, checks.Triggers) or calls_the_subject(rule)
    return Check(name, rule, value.place, weight, needs_subject)


def _test_of(kind: str) -> tuple[str, bool]:
    """Finds the test that a `type` stands for, or "", and whether it is negated."""
    plain, negations = _NEGATION.subn("", _WHERE.sub("", kind))
    test = _TESTS.get(_WHERE.sub("", plain), "")
    return test, bool(test) and (bool(negations) != (plain == "file_absent"))


def _flag(fields: Fields, key: str) -> bool | None:
    """Takes a key that is true or false. Any other value is left unread, and so is reported."""
    is_flag = key in fields and isinstance(fields[key].node.value, bool)
    return fields.take(key).flag() if is_flag else None


def _is_inverted(fields: Fields) -> bool:
    inverted = [_flag(fields, key) for key in ("negate", "negated", "negative", "invert", "not")]
    wanted = [_flag(fields, key) for key in ("expected", "should_match", "present", "exists")]
    return True in inverted or False in wanted


def _texts(node: Node) -> list[str]:
    texts = [item.text or "" for item in node.listed]
    return texts if all(texts) and not isinstance(node.value, bool) else []


def _pattern(test: str, texts: list[str], every: bool = False) -> str:
    """Builds one regex that finds any of the texts, or `every` one of them."""
    if test == "grep":
        for name, characters in _POSIX_CLASSES.items():
            texts = [text.replace(f"[:{name}:]", characters) for text in texts]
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
    """Words a statement from a fault, which authors write both as itself and as its absence."""
    return f'The result is free of the fault that the author lists under "{key}" as: {text}'
