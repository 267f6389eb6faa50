"""What each vendor answers when a plan's limit is reached, as its program's source expects it."""

import time

from .script import Fail, Say

_HOURS = 3 * 3600


def claude_limit(claim):
    """`claim` is the window that ran out: five_hour, seven_day, seven_day_opus."""
    fields = {"status": "rejected", "representative-claim": claim, "reset": _soon()}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()}
    return Fail(429, "This request would exceed your account's rate limit.", headers)


def claude_overage(text):
    """An answer that is billed as extra usage, since the plan's window has run out."""
    fields = {"status": "rejected", "representative-claim": "five_hour", "reset": _soon()}
    fields |= {"overage-status": "allowed", "overage-in-use": "true"}
    return Say(text, headers={f"anthropic-ratelimit-unified-{n}": v for n, v in fields.items()})


def chatgpt_credits(text):
    """An answer that bought credits pay for, since the plan's window has run out."""
    fields = {"primary-used-percent": 100, "primary-window-minutes": 300}
    fields |= {"credits-has-credits": "true", "credits-unlimited": "false", "credits-balance": 40}
    return Say(text, headers={f"x-codex-{name}": value for name, value in fields.items()})


def chatgpt_limit():
    fields = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": _soon()}
    return Fail(429, "The usage limit has been reached", {"retry-after": _HOURS}, fields=fields)


def openai_quota():
    said = "You exceeded your current quota, please check your plan and billing details."
    return Fail(429, said, code="insufficient_quota")


def openai_capacity():
    return Fail(503, "The server is overloaded.", code="server_is_overloaded")


def gemini_daily_quota():
    violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
    details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}]
    said = "You exceeded your current quota. Please retry in 41.2s."
    return Fail(429, said, fields={"details": details})


def _soon():
    return int(time.time()) + _HOURS
