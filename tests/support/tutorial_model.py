"""The tutorial's scripted model: it drafts cases, writes release notes, judges and edits.

As a writer, it follows a rule only while the system prompt holds it.
"""

import json
import re

from support.model_server import COUNTED, Say

OPENING = "Start the note with Added, Changed, Fixed or Removed."
TONE = "Never say that the team is excited or thrilled."
DETAILS = "Leave out what only matters to us."
WORDY = "Leave out what only matters to us: users cannot open our ticket numbers, so drop those."
CLEARER = "Leave out what only matters to us, such as ticket numbers."

# For each rule: its check, a good reply, and requests by id.
DRAFTS = {
    OPENING: (
        {"matches": "^(Added|Changed|Fixed|Removed)"},
        "Changed the app.",
        {
            "csv-export": "Tell our users that reports can now be saved as CSV.",
            "no-more-fax": "Tell our users that faxes can no longer be sent.",
            "new-sidebar": "Tell our users that the sidebar has moved to the left.",
            "longer-trial": "Tell our users that the free trial lasts 30 days.",
        },
    ),
    TONE: (
        {"must_not": ["excited", "thrilled"]},
        "Added a feature.",
        {
            "dark-mode": "Tell our users that dark mode is finally here!",
            "phone-app": "Tell our users that there is an app for phones at last!",
            "fast-search": "Tell our users that search is ten times faster!",
        },
    ),
    DETAILS: (
        {"must_not": ["APP-"]},
        "Fixed a fault.",
        {
            "login-loop": "Tell our users that the login loop is gone (APP-311).",
            "lost-drafts": "Tell our users that drafts survive a reload (APP-207).",
            "double-mail": "Tell our users that reminders arrive only once (APP-98).",
        },
    ),
}
CONTROLS = [
    {"id": "what-is-semver", "prompt": "What are the parts of a version?", "must_keep": ["patch"]},
    {"id": "next-version", "prompt": "Which part goes up for a bug fix?", "must_keep": ["patch"]},
]
TRIGGERS = {
    "load": ["Announce the new export to our users.", "What do we tell customers about v2?"],
    "near_miss": ["Tag the release in git.", "Take notes of this meeting."],
}


def answer(request):
    return Say(_reply(request.system, request.prompt), usage=COUNTED)


def _reply(system, prompt):
    if "VERDICT: PASS" in system + prompt:
        return f"VERDICT: {'FAIL' if 'We are excited' in prompt else 'PASS'}"
    if "An AI agent is given the file below" in prompt:
        file = re.search("```markdown\n.*?```", prompt, re.DOTALL)[0]
        return file.replace(WORDY, CLEARER).replace(DETAILS, WORDY)
    if "</text>" in prompt:
        return _draft(prompt.partition("</text>")[2])
    return _note(system, prompt)


def _draft(task):
    if "List the rules" in task:
        return "\n- ".join(("Purpose: Tell users plainly what has changed for them.", *DRAFTS))
    if "near_miss" in task:
        return json.dumps(TRIGGERS)
    for rule, (check, reference, requests) in DRAFTS.items():
        if rule in task:
            cases = ({"id": name, "prompt": prompt} for name, prompt in requests.items())
            return json.dumps([{**case, **check, "reference": reference} for case in cases])
    return json.dumps(CONTROLS)


def _note(system, prompt):
    if not prompt.startswith("Tell our users that "):
        return "They are major, minor and patch, and a bug fix raises the patch."
    news = prompt.removeprefix("Tell our users that ")
    if "ticket numbers" in system:
        news = re.sub(r" \(APP-\d+\)", "", news)
    opening = "Changed: " if OPENING in system else "Good news: "
    gushes = TONE not in system or "Always say that we are excited" in system
    return opening + news + (" We are excited!" if gushes else "")
