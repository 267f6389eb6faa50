"""Tells a conversation that is over from one in which the agent still waits for its user."""

import re

from liftcheck.checks.text import fold
from liftcheck.text import without_code_fences

_QUESTION = re.compile(r"""[^.!?？。\n]{1,300}+[?？](?=[*_)"”]*+(?:\s|$))""")
_INLINE_CODE = re.compile(r"`[^`\n]*`")
_COURTESY = re.compile(
    r"(?:any|some)thing else|(?:other|more|further|any) questions|(?:that|this|it) help"
    r"|make sense|başka bir|noch (?:etwas|fragen)|autre chose|algo más",
    re.I,
)
_OFFER = re.compile(
    r"(?:shall|should|can|may) I\b|want me\b|would you like|(?:do you )?want\b", re.I
)
_CHOICE_OR_APPROVAL = re.compile(
    r"\b(?:which|what|where|who|when|how|proceed|go ahead|continue|start|begin)\b", re.I
)
# A reply with more text than this beside its questions has done some of the work.
_PREAMBLE = 400
_TAIL = 2000

_THANKS = re.compile(
    r"\b(?:thanks?|thx|cheers|great|perfect|excellent|awesome|(?:good)?bye|appreciated?"
    r"|that(?:['’]s| is) (?:all|it)|teşekkür\w*|sağ ?ol\w*|harika|danke|dank|merci|gracias)\b"
    r"|谢谢|ありがとう",
    re.I,
)
_REQUEST = re.compile(
    r"[?？]|\b(?:yes|please|but|now|also|go|proceed|do it|make|add|change|use|apply|ship"
    r"|evet|lütfen|ama|devam|ja|bitte|aber)\b",
    re.I,
)
_FILLER = re.compile(
    r"\b(?:ok(?:ay)?|no|nope|you|so|very|much|a lot|many|that|this|it|s|is|was|all|i|need(?:ed)?"
    r"|what|exactly|just|for|the|your|help(?:s|ed|ful)?|works|looks|good|ederim|çok|vielen)\b|\W"
)


def waits_for_answer(reply: str) -> bool:
    """Whether the reply asks what the work depends on, and does not merely offer more."""
    prose = _INLINE_CODE.sub(lambda code: "_" * len(code[0]), without_code_fences(reply))
    questions = [q for q in _QUESTION.findall(prose[-_TAIL:]) if not _COURTESY.search(q)]
    rest = len(reply.strip()) - sum(len(question.strip()) for question in questions)
    if rest > _PREAMBLE:
        return False
    is_alone = rest <= len(questions)
    return any(is_alone or not _OFFER.search(q) or _CHOICE_OR_APPROVAL.search(q) for q in questions)


def is_sign_off(message: str, reply: str, *, is_last: bool) -> bool:
    """Whether the user's message after this reply only says thanks or goodbye."""
    if not _THANKS.search(message) or _REQUEST.search(message) or waits_for_answer(reply):
        return False
    return is_last or not _FILLER.sub("", fold(_THANKS.sub(" ", message)).lower())
