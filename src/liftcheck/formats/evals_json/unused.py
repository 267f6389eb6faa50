"""Keeps account of all that a file holds and liftcheck does not apply, to name it once."""

import re
from collections import Counter

from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, Log

# Keys that are written for people, and so could change no score.
_NOTE = re.compile(
    r"[$_].*|x-.*|(.*_)?(notes?|comments?|description|rationale|version|author)"
    r"|id|name|label|title|summary|purpose|reason(ing)?|why|trap|source|license|meta|metadata|tags"
    r"|category|categories|difficulty|priority|discriminating|(created|updated)(_at)?|date"
)
_NAMED = 40


def note_rest(fields: Fields, holder: str) -> None:
    """Notes every key of this mapping that nothing has read. `holder` is "case", for one."""
    keys = [key for key in fields.unused() if not _NOTE.fullmatch(key)]
    fields.log.unapplied += ((quoted(key), holder, fields[key].place) for key in keys)


def warn(log: Log) -> None:
    """Names all that was noted, in one warning."""
    if not (counts := Counter((what, holder) for what, holder, _ in log.unapplied)):
        return
    phrases = ", ".join(
        f"{what} of {f'{times} {holder}s' if times > 1 else f'the {holder}'}"
        for (what, holder), times in counts.most_common(_NAMED)
    )
    phrases += f", and {len(counts) - _NAMED} more" if len(counts) > _NAMED else ""
    message = f"liftcheck does not apply these, so scores may differ from the author's: {phrases}"
    hint = 'say it in an assertion\'s "text", or start the key with _ if it is only a note'
    of_checks = any(holder == "assertion" for _, holder in counts)
    first = min((place for _, _, place in log.unapplied), key=lambda place: place.line)
    log.warn(first, "check-not-applied" if of_checks else "unknown-key", message, hint)
