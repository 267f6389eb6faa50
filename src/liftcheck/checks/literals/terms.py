"""Finds a technical term that has become another, as POST may GET.

Most upper-case words may be reworded: "the PR", "FYI".
"""

import re
from collections import Counter
from collections.abc import Iterator

from liftcheck.checks.literals import units
from liftcheck.checks.literals.inventory import Inventory
from liftcheck.checks.literals.scan import Literal

_CANDIDATES = 50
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
_UNTRANSLATABLE = set().union(*_FAMILY) - _TRANSLATABLE
_TERM = re.compile(r"(?<![A-Za-z0-9_À-ɏ])[A-Z]{2,12}+(?=s?(?![A-Za-z0-9_À-ɏ]))")
_SHOUTED = re.compile(
    r"NOTES?|WARNING|CAUTION|IMPORTANT|TIP|TODO|FIXME|FYI|NB|PS|OK|NOT|NEVER|ALL|ASAP"
)


class _Terms:
    """The upper-case words of one text."""

    def __init__(self, text: Inventory) -> None:
        self.text = text
        self.copies: dict[str, list[Literal]] = {}
        for term in _TERM.finditer(text.prose):
            if not _SHOUTED.fullmatch(term[0]) and not units.named(term[0]):
                self.copies.setdefault(term[0], []).append(Literal("term", term[0], *term.span()))
        # Counted in any letter case, since an editor may write JSON for "json".
        self.mentions = Counter(re.findall("[A-Z]+", text.prose.upper()))

    def more_than(self, other: "_Terms") -> list[str]:
        """The terms that this text has more often than the other."""
        return [
            term
            for term, copies in self.copies.items()
            if len(copies) > len(other.copies.get(term, ()))
            and self.mentions[term] > other.mentions[term]
        ]

    def moved(self, term: str, other: "_Terms") -> dict[tuple[str, str], Literal]:
        """By their neighbours, the term's copies that stand where the other text has none."""
        held = set(map(other.text.neighbours, other.copies.get(term, ())))
        places = {self.text.neighbours(copy): copy for copy in self.copies[term]}
        return {place: copy for place, copy in places.items() if place not in held}


def other_terms(original: Inventory, reply: Inventory) -> Iterator[tuple[Literal, Literal | None]]:
    """Yields each term that is lost, with the one that took its place, if any."""
    old, new = _Terms(original), _Terms(reply)
    added = new.more_than(old)
    arrivals = {place: copy for term in added for place, copy in new.moved(term, old).items()}
    for term in old.more_than(new):
        first = old.copies[term][0]
        is_essential = term in _ESSENTIAL and not _is_shouted(first, original)
        in_place = (arrivals[place] for place in old.moved(term, new) if place in arrivals)
        if successor := next(_successors(term, in_place, added[:_CANDIDATES], old, new), None):
            yield first, successor
        elif is_essential and term.lower() not in reply.prose.lower():
            yield first, None


def _successors(
    term: str, in_place: Iterator[Literal], added: list[str], old: _Terms, new: _Terms
) -> Iterator[Literal]:
    """Yields the reply's terms that may have replaced this one, the likeliest first."""
    translated, is_left = new.text.translated, bool(new.mentions[term])
    for copy in () if translated else in_place:
        if _are_kin(term, copy.text) or not _is_longer_form(term, copy.text):
            yield copy
    for other in added:
        is_slip = not old.mentions[other] and _is_mistaken(term, other, is_left, new.text)
        if (is_slip or _are_kin(term, other)) and not (term in new.copies and other in old.copies):
            yield new.copies[other][0]
    # With one neighbour the same, it has to be a word that is gone for one that is new.
    around = old.text.neighbours(old.copies[term][0])
    for other in () if translated or is_left else added:
        is_beside = any(map(str.__eq__, around, new.text.neighbours(new.copies[other][0])))
        if is_beside and not old.mentions[other] and _are_distinct(term, other):
            yield new.copies[other][0]


def _are_distinct(term: str, other: str) -> bool:
    """Whether both are long enough to tell apart, and neither holds the other."""
    return min(len(term), len(other)) > 2 and not _is_longer_form(term, other)


def _is_longer_form(term: str, other: str) -> bool:
    """Whether one holds the other, as USA holds US."""
    return term in other or other in term


def _is_mistaken(term: str, new: str, is_left: bool, reply: Inventory) -> bool:
    """Whether the new term is a slip for the old one.

    German and Turkish have abbreviations of their own (KI for AI), but not one letter off.
    """
    from rapidfuzz.distance import OSA

    is_kept_in_translation = reply.language == "zh" or term in _UNTRANSLATABLE
    is_mistranslated = reply.translated and is_kept_in_translation and not is_left
    return _are_distinct(term, new) and (OSA.distance(term, new) == 1 or is_mistranslated)


def _are_kin(term: str, other: str) -> bool:
    return any(term in family and other in family for family in _FAMILY)


def _is_shouted(term: Literal, text: Inventory) -> bool:
    """Whether it stands among upper-case words, as DELETE does in "THIS WILL DELETE IT"."""
    return len(re.findall(r"\b[A-Z]{2,}\b", text.near(term, 12))) > 2
