"""Turns a commit's message into a request that says enough, and does not hold the solution."""

import re
from functools import cached_property

from liftcheck.authoring.init.from_commits.history import Commit, History, lines_of
from liftcheck.authoring.init.from_commits.unfit import SAYS_TOO_LITTLE, UnfitError
from liftcheck.display.wording import clipped, names

_FEWEST_WORDS = 4
_SHORTEST_TELLING_LINE = 12
_TEST_CHARACTERS = 24_000
# Trailers name people, and the rest would lead an agent with a network to the change itself.
_POINTERS = re.compile(
    r"^(?:[\w-]+-by|Change-Id|Reviewed-on|PR-URL):.*|^\(cherry picked from.*|^-{5,}$"
    r"|(?:\b(?:fix|close|resolve|ref)e?[sd]?:? +|\bissue +)?"
    r"(?:\(?(?:[\w.-]+/[\w.-]+)?(?:#|\bgh-)\d+\b\)?|https?://\S+/(?:pull|commit|issues|-)/\S+)[.:]?"
    r"|\b[0-9a-f]{40}\b",
    re.I | re.M,
)
_KIND = re.compile(r"^\w+(\(.*?\))?!?: ")
# These make sense only beside a review or an earlier commit.
_AFTERTHOUGHT = re.compile(
    r"^(revert\b|fixup!|squash!|wip\b)|\breview(er)?s?'? (comment|feedback|suggestion)"
    r"|\b(address|appl[yi]|incorporat|per |after |respon).*\b(review|feedback|suggestion|comments)",
    re.I,
)
_DECLARATION = re.compile(r"((export|pub|async|static) )*(def|class|func|fn|function) ")
_NAME = re.compile(r"\b[^\W\d]\w{2,}")
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
_SLOT = re.compile(r"\$?\{.*?\}|%[#+.\d]*[a-z]|\\.")
_REQUEST = re.compile(r"<request>(.*?)</request>", re.S)

_REWRITE = """\
Below are the message of a commit and its changes to the tests. Write the request that came before \
the commit: what a colleague would have asked a developer for, as in a good issue.

The developer gets the repository as it was before the commit, and your request. These tests then \
judge the work, and the developer never sees them. So:
- Describe all of the behaviour that the changed tests check, in general terms.
- Give each new name, signature and exact message that the tests rely on.{needed}
- Say nothing of how to do it: no code of the solution, no cause, and no place to edit, even if \
the message tells them.
- Do not mention the commit or the tests, and do not copy the tests' examples.

<message>
{message}
</message>

<tests>
{tests}
</tests>

Reply with the request alone, between <request> and </request>."""


def request_in(reply: str) -> str:
    return "".join(_REQUEST.findall(reply)[-1:]).strip()


class RequestWriter:
    """Writes one commit's request, or raises UnfitError where it can have no fair one."""

    def __init__(self, history: History, commit: Commit) -> None:
        self._history, self._commit = history, commit
        self._tests = "\n".join(lines_of(history.patch(commit, commit.tests), "+"))
        lines = (line.rstrip() for line in _POINTERS.sub("", commit.message).split("\n"))
        self._message = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    def from_message(self) -> str:
        message = self._message
        words = re.findall(r"[^\W\d]+", _KIND.sub("", message))
        # A script with no spaces has few runs of letters.
        is_short = len(words) < _FEWEST_WORDS and len("".join(words).encode()) < 30
        if is_short or _AFTERTHOUGHT.search(self._commit.subject):
            raise UnfitError(SAYS_TOO_LITTLE)
        if unnamed := self._unnamed_in(message):
            raise UnfitError(SAYS_TOO_LITTLE, f"the tests need {names(unnamed, 4)}")
        self._refuse_solution(message)
        return f"Make this change in the repository:\n\n{message}"

    def question(self) -> str:
        """Words the prompt for a model. It cannot give away the code, as it is not shown it."""
        tests = self._history.patch(self._commit, self._commit.tests, context=8)
        return _REWRITE.format(
            needed=f" Among them are: {', '.join(self._needed)}." if self._needed else "",
            message=self._message,
            tests=clipped(tests, _TEST_CHARACTERS),
        )

    def from_reply(self, reply: str) -> str:
        if not (request := request_in(reply)):
            raise UnfitError("the model wrote no request")
        self._refuse_solution(request)
        if unnamed := self._unnamed_in(request):
            request += f"\n\nUse these names and words: {', '.join(unnamed)}."
        return request

    @cached_property
    def _needed(self) -> list[str]:
        """The names and messages that both code and tests bring in, which nobody could guess."""
        before = self._history.tree(self._commit.parent)
        new_files = (entry.name for entry in self._commit.code if entry.name not in before.entries)
        code = "\n".join((*self._commit.new_lines, *new_files))
        in_code = set(_NAME.findall(code))
        shared = [name for name in _NAME.findall(self._tests) if name in in_code]
        for quoting, other in ((self._tests, code), (code, self._tests)):
            parts = (part for _, text in _QUOTED.findall(quoting) for part in _SLOT.split(text))
            phrases = (part.strip(" .:,") for part in parts)
            shared += [text for text in phrases if len(text.split()) > 2 and text in other]
        return [phrase for phrase in dict.fromkeys(shared) if not before.holds(phrase)]

    def _unnamed_in(self, request: str) -> list[str]:
        text = _squeezed(request).lower()
        return [name for name in self._needed if _squeezed(name).lower() not in text]

    def _refuse_solution(self, request: str) -> None:
        text, tests = _squeezed(request), _squeezed(self._tests)
        for line in self._commit.new_lines:
            code = _squeezed(line).rstrip(";{:,")
            is_statement = re.search(r"=|\w\(.+\)|^return ", line) and not _DECLARATION.match(line)
            is_telling = is_statement and len(line) >= _SHORTEST_TELLING_LINE and code not in tests
            if is_telling and code in text:
                raise UnfitError("the request would give the change away", line)


def _squeezed(text: str) -> str:
    return "".join(text.split())
