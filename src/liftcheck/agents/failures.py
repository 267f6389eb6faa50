"""Tells a provider's passing fault from one that every trial would meet, and from a refusal."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from liftcheck.masking import start_of
from liftcheck.model.transcript import ErrorKind, TrialError, Usage
from liftcheck.text import decode_lossy, well_formed

_SHOWN = 500
# Leaves room for the codes that follow it.
_SHOWN_OF_MESSAGE = 300
# Not "quota" alone: Gemini's limits by the minute are called that too.
_USAGE_LIMIT = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit[ _]balance|billing_(error|hard_limit)"
    r"|exceeded your current quota(?!.*retry in)|quota exceeded\. check your plan"
    r"|exhausted your daily quota|quota will reset after \d+h|quotaId\W+\w+PerDay"
    r"|(?<!not your )usage[_ ]?limit|spend(ing)?[ _](limit|cap)|out of (\w+ )?(credits|usage)"
    r"|requires usage credits|upgrade to plus|hit your (?!rate)[\w'\u2019. -]{0,30}limit",
    re.I | re.S,
)
_MISCONFIGURED = re.compile(
    r"(invalid|incorrect|missing|no)[ _-](x-)?api[ _-]?key|api[ _-]?key (is )?(not valid|invalid)"
    r"|authentication[ _](error|failed)|unauthori[sz]ed|not logged in|run /login|token has expired"
    r"|failed to authenticate|login expired|token refresh failed|could not be refreshed"
    r"|model_not_found|(unknown|invalid|no such) model|issue with the selected model"
    r"|\bmodel\b.{0,80}(not found|does not exist)",
    re.I,
)
_PASSING = re.compile(
    r"overloaded|rate[ _]limit|too many requests|(server|api)_error|internal server error"
    r"|unavailable|bad gateway|timed out|connection (error|refused|reset|closed)|ECONN|ETIMEDOUT"
    r"|ENOTFOUND|EAI_AGAIN|fetch failed|socket|stream disconnected|unable to connect|high demand"
    r"|at capacity|high load|temporarily limiting",
    re.I,
)
_STATUS = re.compile(r"\b(?:API Error|HTTP|status(?: ?code)?|code)\W{0,4}([45]\d\d)\b", re.I)
# Google names the limit and the wait only among an error's details, and Anthropic its code.
_DETAIL = re.compile(r'"(quotaId|error_code)":\s*"([\w-]+)"')
_NAMED_WAIT = re.compile(
    r'(?:retryDelay"?:\s*"|(?:retry|try again) (?:in|after) )'
    r"((?:\d+(?:\.\d+)? ?(?:ms|[hs]|m(?!illi)))+)",
    re.I,
)
_CODE_KEYS = ("code", "type")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_BY_THE_MINUTE = re.compile(r"per[ _-]?min|\b[RT]PM\b", re.I)
# The run's retries then outlast a minute.
_MINUTE_LIMIT_PAUSE = 15.0


def complaint(body: bytes) -> str:
    """Words an error's body as its message, with the codes and the wait that tell what to do."""
    text = decode_lossy(body)
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    match parsed[0] if isinstance(parsed, list) and parsed else parsed:
        case {"error": {"message": str(message)} as error}:
            codes = dict.fromkeys(filter(None, (str(error.get(key) or "") for key in _CODE_KEYS)))
            notes = [f"code {code}" for code in codes]
            notes += [f"{name} {value}" for name, value in dict.fromkeys(_DETAIL.findall(text))]
            if wait := _named_wait(text):
                notes.append(f"retry in {wait:g}s")
            message = _short(well_formed(message), _SHOWN_OF_MESSAGE)
            return f"{message} ({', '.join(notes)})" if notes else message
    return start_of(text, 2000) or "empty body"


def from_status(status: int, message: str, headers: Mapping[str, str] | None = None) -> TrialError:
    """Makes the error for an HTTP status. `headers` are looked up in lower case."""
    cause = f"HTTP {status}: {_short(message)}"
    wait = retry_after(headers or {})
    if wait is None and status == 429:
        usual = _MINUTE_LIMIT_PAUSE if _BY_THE_MINUTE.search(message) else None
        wait = _named_wait(message) or usual
    return TrialError(_kind(status, message), cause, wait)


def from_message(message: str) -> TrialError:
    """Makes the error for a failure that is reported only in words, which may hold the status."""
    status = _STATUS.search(message)
    return TrialError(_kind(int(status[1]) if status else None, message), _short(message))


def is_usage_limit(message: str) -> bool:
    """Tells whether a quota or the credit is used up, so that no retry in this run can help."""
    return bool(_USAGE_LIMIT.search(message))


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _named_wait(message: str) -> float | None:
    """Reads the seconds in words such as "retry in 41.2s" or "try again in 1m30s"."""
    wait = _NAMED_WAIT.search(message)
    parts = re.findall(r"([\d.]+) ?(ms|[hms])", wait[1].lower()) if wait else ()
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts) or None


def _kind(status: int | None, message: str) -> ErrorKind:
    if status is not None and (status >= 500 or status in (408, 409, 425)):
        return "provider"
    if is_usage_limit(message):
        return "setup"
    if status == 429:
        return "provider"
    if status in (401, 402, 403, 404, 405, 407) or _MISCONFIGURED.search(message):
        return "setup"
    return "provider" if status is None and _PASSING.search(message) else "agent"


def _short(message: str, length: int = _SHOWN) -> str:
    return start_of(" ".join(message.split()), length)


def cut_short(reason: str, usage: Usage = Usage()) -> TrialError:  # noqa: B008 (it is frozen)
    """Makes the error for a part of a reply, which could pass checks that the whole would not."""
    return TrialError("agent", f"the provider cut the reply short ({reason})", usage=usage)


def given_up(usage: Usage) -> TrialError:
    return TrialError("provider", "the server gave up on the reply", usage=usage)


def unanswered(waited: float, seconds: float) -> TrialError | None:
    """The provider's error, if a trial of `seconds` timed out in a request that had taken most."""
    # An agent that goes in circles runs out of time in a request too, but in a short one.
    if waited <= seconds / 2:
        return None
    cause = f"timed out: the provider gave no answer in {waited:.0f} s (see --timeout)"
    return TrialError("provider", cause, unanswered=True)
