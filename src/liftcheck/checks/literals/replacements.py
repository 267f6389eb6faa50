"""Finds what stands in a reply where a literal or a technical term stood in the original."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from liftcheck.checks.literals import numbers, units
from liftcheck.checks.literals.inventory import Inventory, form
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

_CANDIDATES, _COMPARED_LENGTH, _SUSPECTS = 50, 200, 20
_NEAR, _NEARLY_THE_SAME = 0.5, 0.75


class Replacements:
    def __init__(self, original: Inventory, reply: Inventory) -> None:
        self._original, self._reply = original, reply
        # Literals that the reply has more often than the original.
        self._surplus = [
            literal
            for literal in reply.literals
            if reply.counts_by_form[key := form(literal)] > original.counts_by_form[key]
        ]
        self._taken: set[Literal] = set()

    def take(self, lost: Literal) -> Literal | None:
        """Takes the literal that likeliest replaced `lost`, by its spelling and its neighbours.

        One that has been taken replaces no other.
        """
        around = self._original.neighbours(lost)
        free = [literal for literal in self._surplus if literal not in self._taken]
        free.sort(key=lambda literal: (literal.kind != lost.kind, abs(literal.start - lost.start)))

        def likeness(literal: Literal) -> float:
            beside = sum(map(str.__eq__, around, self._reply.neighbours(literal)))
            return _similarity(lost, literal) + 0.2 * beside + 0.3 * (literal.kind == lost.kind)

        best = max(free[:_CANDIDATES], key=likeness, default=None)
        if best is None or likeness(best) < _NEAR:
            return None
        self._taken.add(best)
        return best

    def words(self, lost: Literal) -> str | None:
        """The plain words between the same neighbours, such as "three" for "3"."""
        text = self._original.text
        before = text[max(lost.start - 40, 0) : lost.start].split()[-1:]
        after = text[lost.end : lost.end + 40].split()[:1]
        whole = r"(?!\w)" if text[lost.start - 1].isspace() else ""
        left = rf"(?<!\S){re.escape(before[0])}{whole}[ \t]*+" if before else r"\A\s*+"
        right = rf" ?{re.escape(after[0])}(?!\S)" if after else r"\s{0,9}\Z"
        match = re.search(rf"{left}(.{{0,60}}?){right}", self._reply.text)
        return match[1].strip() or None if match else None

    def altered_copies(self) -> Iterator[tuple[Literal, Literal | str]]:
        """Finds a literal that stood twice, of which one copy has become something else.

        That it stands fewer times proves nothing, since an editor may merge two sentences.
        """
        original, reply = self._original, self._reply
        fewer = [
            one
            for one in original.literals
            if 0 < reply.counts[one.text] < original.counts[one.text]
        ]
        if not fewer:
            return
        held = {(one.text, one.unit, original.neighbours(one)) for one in original.literals}
        kept = {(one.text, reply.neighbours(one)) for one in reply.literals}
        arrivals = defaultdict(list)
        for one in self._surplus:
            is_extra = reply.counts[one.text] > original.counts[one.text]
            if is_extra and (one.text, one.unit, around := reply.neighbours(one)) not in held:
                arrivals[_family(one), around].append(one)
        new = [one for one in self._surplus if not original.counts[one.text]][:_CANDIDATES]
        gone = [one for one in fewer if (one.text, original.neighbours(one)) not in kept]
        for number, literal in enumerate(gone):
            rivals = arrivals[_family(literal), original.neighbours(literal)][:_CANDIDATES]
            searched = number < _SUSPECTS and literal.kind not in QUANTITIES
            if searched:
                rivals += [one for one in new if _is_variant(literal, one)]
            free = (one for one in rivals if one not in self._taken and _differ(literal, one))
            if rival := next(free, None):
                self._taken.add(rival)
                yield literal, rival
            elif searched and (words := self.words(literal)) and _is_respelt(literal, words):
                yield literal, words


def _differ(one: Literal, other: Literal) -> bool:
    same_value = numbers.values(one.text) & numbers.values(other.text)
    return one.text.lstrip("vV") != other.text.lstrip("vV") and not same_value


def _is_respelt(literal: Literal, words: str) -> bool:
    """Whether the words have the literal's letters, as "user ID" has those of `user_id`."""
    letters = [re.sub(r"[\W_]", "", text).lower() for text in (literal.text, words)]
    return literal.text not in words.replace("\\", "") and letters[0] == letters[1]


def _family(literal: Literal) -> str:
    return "code" if literal.kind in CODE else literal.kind


def _is_variant(literal: Literal, other: Literal) -> bool:
    letters, its_letters = (re.sub(r"\d+", "0", one.text) for one in (literal, other))
    renumbered = literal.kind == "identifier" and letters == its_letters
    alike = renumbered or _similarity(literal, other) >= _NEARLY_THE_SAME
    return _family(literal) == _family(other) and alike


def _similarity(one: Literal, other: Literal) -> float:
    from rapidfuzz.distance import Indel

    texts = (literal.text[:_COMPARED_LENGTH].lower() for literal in (one, other))
    return Indel.normalized_similarity(*texts)


# Upper-case words that a program reads, by family. One never turns into another in a sound edit.
_FAMILIES = """
    GET POST PUT PATCH DELETE HEAD OPTIONS;
    HTTP HTTPS FTP FTPS SFTP SCP SSH SSL TLS TCP UDP ICMP SMTP IMAP POP DNS DHCP NTP NFS SMB LDAP
    SAML OIDC JWT MQTT AMQP QUIC RPC REST SOAP WS WSS RDP VNC VPN;
    JSON JSONL YAML TOML XML HTML CSS CSV TSV PDF PNG JPEG GIF SVG ZIP INI ASCII GBK SQL;
    TRACE DEBUG INFO WARN ERROR FATAL CRITICAL; SIGTERM SIGKILL SIGHUP SIGINT SIGQUIT SIGSTOP;
    SELECT INSERT UPDATE DELETE DROP TRUNCATE ALTER CREATE; LEFT RIGHT INNER OUTER; ASC DESC;
    CPU GPU TPU RAM ROM SSD HDD; USB HDMI VGA SATA PCI; AES DES RSA DSA ECDSA SHA HMAC;
    AWS GCP; API SDK CLI GUI; UTC GMT PST PDT EST EDT CET JST; TRUE FALSE NULL
"""
_FAMILY = [set(names.split()) for names in _FAMILIES.split(";")]
# Losing one of the first three families loses a fact, even with nothing in its place.
_ESSENTIAL = set().union(*_FAMILY[:3]) - {"HTTP", "SQL", "REST", "HEAD", "OPTIONS", "POP", "ZIP"}
_TRANSLATABLE = {*_FAMILY[3], "TRUE", "FALSE", "LEFT", "RIGHT", "UTC", "CET", "CPU", "GPU"}
_TERM = re.compile(r"(?<![A-Za-z0-9_À-ɏ])[A-Z]{2,12}+(?=s?(?![A-Za-z0-9_À-ɏ]))")
_SHOUTED = re.compile(
    r"NOTES?|WARNING|CAUTION|IMPORTANT|TIP|TODO|FIXME|FYI|NB|PS|OK|NOT|NEVER|ALL|ASAP"
)


def other_terms(original: Inventory, reply: Inventory) -> Iterator[tuple[Literal, Literal | None]]:
    """Finds a term that has become another, as POST may GET.

    Most upper-case words may be reworded: "the PR", "FYI".
    """
    was, now = _terms(original), _terms(reply)
    # Counted in any letter case, since an editor may write JSON for "json".
    had, has = (Counter(re.findall("[A-Z]+", text.prose.upper())) for text in (original, reply))
    gone = [
        term for term in was if len(was[term]) > len(now.get(term, ())) and had[term] > has[term]
    ]
    come = [
        term for term in now if len(now[term]) > len(was.get(term, ())) and has[term] > had[term]
    ]
    if not gone:
        return
    kept = {(term, reply.neighbours(one)) for term in now for one in now[term]}
    held = {(term, original.neighbours(one)) for term in was for one in was[term]}
    arrivals = {
        place: one
        for term in come
        for one in now[term]
        if (term, place := reply.neighbours(one)) not in held and not original.translated
    }
    for term in gone:
        in_place = (
            other
            for one in was[term]
            if (term, place := original.neighbours(one)) not in kept
            and (other := arrivals.get(place))
            and (_are_kin(term, other.text) or not _is_longer_form(term, other.text))
        )
        elsewhere = (
            now[other][0]
            for other in come[:_CANDIDATES]
            if (term not in now or other not in was)
            and (
                _are_kin(term, other)
                or (not had[other] and _is_mistaken(term, other, bool(has[term]), reply))
            )
        )
        first = was[term][0]
        # With one neighbour the same, it has to be a word that is gone for one that is new.
        beside = (
            now[other][0]
            for other in come[:_CANDIDATES]
            if not (original.translated or has[term] or had[other] or _is_longer_form(term, other))
            and min(len(term), len(other)) > 2
            and any(map(str.__eq__, original.neighbours(first), reply.neighbours(now[other][0])))
        )
        if other := next(chain(in_place, elsewhere, beside), None):
            yield first, other
        elif (
            term in _ESSENTIAL
            and term.lower() not in reply.prose.lower()
            and not _is_shouted(first, original)
        ):
            yield first, None


def _is_longer_form(term: str, other: str) -> bool:
    """Whether one holds the other, as USA holds US."""
    return term in other or other in term


def _is_mistaken(term: str, new: str, is_left: bool, reply: Inventory) -> bool:
    """Whether the new term is a slip for the old one.

    German and Turkish have abbreviations of their own (KI for AI), but not one letter off.
    """
    from rapidfuzz.distance import OSA

    if _is_longer_form(term, new) or min(len(term), len(new)) < 3:
        return False
    is_untranslatable = reply.language == "zh" or (
        _are_kin(term, term) and term not in _TRANSLATABLE
    )
    return OSA.distance(term, new) == 1 or (reply.translated and is_untranslatable and not is_left)


def _terms(text: Inventory) -> dict[str, list[Literal]]:
    terms = defaultdict(list)
    for term in _TERM.finditer(text.prose):
        if not _SHOUTED.fullmatch(term[0]) and not units.named(term[0]):
            terms[term[0]].append(Literal("term", term[0], *term.span()))
    return dict(terms)


def _are_kin(term: str, other: str) -> bool:
    return any(term in family and other in family for family in _FAMILY)


def _is_shouted(term: Literal, text: Inventory) -> bool:
    """Whether it stands among upper-case words, as DELETE does in "THIS WILL DELETE IT"."""
    return len(re.findall(r"\b[A-Z]{2,}\b", text.near(term, 12))) > 2


_BETWEEN = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+|->|→|(?<=\d)[-–:](?=\d)|\A[-–:~]\Z")
_JOINERS = frozenset(
    [
        "and",
        "or",
        "nor",
        "vs",
        "versus",
        "ve",
        "veya",
        "ya",
        "da",
        "ile",
        "und",
        "oder",
        "sowie",
        "bzw",
        "和",
        "与",
        "或",
        "及",
        "以",
        "者",
    ]
)
_CLAUSE_END = re.compile(r"[,;.!?](?!\S)|[\n，；。、]| (?:and|ve|und|but) |和")
_CLAUSE, _APART = 120, 400


def swaps(original: Inventory, reply: Inventory) -> list[tuple[Literal, Literal]]:
    """Two literals that have changed places, while the words beside them have not."""
    # The literals of each text, by the word before them, the word after them, and both.
    places: dict[tuple[str | None, str | None], tuple[list[Literal], list[Literal]]] = {}
    for side, text in enumerate((original, reply)):
        for literal in text.literals:
            before, after = text.neighbours(literal)
            for place in ((before, after), (before, None), (None, after)):
                places.setdefault(place, ([], []))[side].append(literal)
    for both_sides in (True, False):
        moved = {
            (one.text, other.text): (one, other)
            for place, pair in places.items()
            if (None not in place) == both_sides
            for one, other in zip(*pair, strict=False)
            if one.text != other.text and one.kind != "code block"
        }
        swapped = [
            (first, back[0])
            for (was, now), (first, at_first) in moved.items()
            if (back := moved.get((now, was)))
            and first.start < back[0].start
            and at_first.start < back[1].start
            and _is_swap(original, (first, back[0]), reply, (at_first, back[1]))
        ]
        if swapped:
            return swapped
    return []


def _is_swap(
    original: Inventory,
    was: tuple[Literal, Literal],
    reply: Inventory,
    now: tuple[Literal, Literal],
) -> bool:
    """Whether two values have traded meanings.

    A sound edit may reorder a list, or move each value along with its own words.
    """
    between = _between(original, *was)
    if between is not None and all(word in _JOINERS for word in between):
        return False
    first, second = (_clause(original, one) for one in was)
    if first == second and _CLAUSE_END.search(original.prose, was[0].end, was[1].start):
        # Two clauses that say the same of their values may come in either order.
        return False
    if between is not None and between == _between(reply, *now):
        # "A, B and C" may be listed in any order.
        listed = set(between) - _JOINERS <= original.literal_words and len(between) > 1
        return not listed
    own = first - second, second - first
    at_first, at_second = (_clause(reply, one) for one in now)
    stayed = at_first & own[0] and at_second & own[1]
    went_along = len(at_first & own[1]) + len(at_second & own[0])
    places = zip(map(original.neighbours, was), map(reply.neighbours, now), strict=True)
    return all(one[1] == other[1] for one, other in places) and bool(stayed) and not went_along


def _between(text: Inventory, one: Literal, other: Literal) -> list[str] | None:
    if other.start - one.end > _APART:
        return None
    words = text.prose[one.end : other.start].lower()
    # The Turkish ending of "2025'in" is not the English word.
    return _BETWEEN.findall(re.sub(r"\A['’]\w+", "", words) if text.translated else words)


def _clause(text: Inventory, literal: Literal) -> set[str]:
    before = _CLAUSE_END.split(text.prose[max(literal.start - _CLAUSE, 0) : literal.start])[-1]
    after = _CLAUSE_END.split(text.prose[literal.end : literal.end + _CLAUSE])[0]
    return set(_BETWEEN.findall(f"{before} {after}".lower()))


def first_difference(block: str, other: str) -> tuple[str, str]:
    """The first line of each that the other lacks at that place; empty where lines were added."""
    lines, others = block.split("\n"), other.split("\n")
    start = next(
        (n for n, (one, two) in enumerate(zip(lines, others, strict=False)) if one != two),
        min(len(lines), len(others)),
    )
    nearby = lines[start : start + 50], others[start : start + 50]
    for change, first, last, begin, end in difflib.SequenceMatcher(None, *nearby).get_opcodes():
        if change != "equal":
            return "".join(nearby[0][first:last][:1]), "".join(nearby[1][begin:end][:1])
    return "", ""
