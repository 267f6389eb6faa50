"""Keeps account of all that a file holds and liftcheck does not apply, to name it once."""

import re
from collections import Counter

from liftcheck.diagnostics import Place, Problem
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields

# Keys that are written for people, and so could change no score.
_NOTE = re.compile(
    r"[$_].*|x-.*|(.*_)?(notes?|comments?|description|rationale|version|author)"
    r"|id|name|label|title|summary|purpose|reason(ing)?|why|trap|source|license|meta|metadata|tags"
    r"|category|categories|difficulty|priority|discriminating|(created|updated)(_at)?|date"
)
_NAMED = 40


class Unused:
    def __init__(self) -> None:
        self._times: Counter[tuple[str, str]] = Counter()
        self._places: list[Place] = []

    def add(self, what: str, holder: str, place: Place) -> None:
        self._times[what, holder] += 1
        self._places.append(place)

    def add_rest(self, fields: Fields, holder: str) -> None:
        """Notes every key of this mapping that nothing has read. `holder` is "case", for one."""
        for key in fields.unused():
            if not _NOTE.fullmatch(key):
                self.add(quoted(key), holder, fields.place(key))

    def problems(self) -> list[Problem]:
        if not self._places:
            return []
        phrases = [
            f"{what} of {f'{times} {holder}s' if times > 1 else f'the {holder}'}"
            for (what, holder), times in self._times.most_common(_NAMED)
        ]
        more = f", and {len(self._times) - _NAMED} more" if len(self._times) > _NAMED else ""
        message = (
            "liftcheck does not apply these, so scores may differ from the author's: "
            f"{', '.join(phrases)}{more}"
        )
        hint = 'say it in an assertion\'s "text", or start the key with _ if it is only a note'
        of_checks = any(holder == "assertion" for _, holder in self._times)
        place = min(self._places, key=lambda place: place.line)
        return [place.warning("check-not-applied" if of_checks else "unknown-key", message, hint)]
