"""A scripted drafting model, and `init` in this process."""

import asyncio
import json
import re
import zlib

from liftcheck.authoring import init as command

BODY = """\
# Release notes

- Start each entry with a verb in the past tense.
- Never use the word "excited". It reads as marketing.
- Keep every version number exactly as it was given.
"""
RULES = ["Start each entry with a verb", 'Never use the word "excited".', "Keep version numbers"]


def init(path, agent=None, *, cases=None, pilot=False, from_history=None, case=None, **options):
    wanted = command.Wanted(case, cases=cases, pilot=pilot, from_history=from_history)
    return asyncio.run(command.init(path, wanted, {"agent": agent, **options}))


def draft(prompt, **checks):
    """What a good drafter answers. None for a prompt that is not meant for one."""
    if not prompt.startswith("This text is given"):
        return None
    if "List the rules" in prompt:
        rules = (f"- {rule}" for rule in (*RULES, "Bake a cake on Sundays."))
        return "\n".join(("**Purpose:** Users learn what changed.", *rules))
    if "near_miss" in prompt:
        near = [f"Release lock {n}" for n in range(4)]
        return json.dumps({"load": [f"Note fix {n}" for n in range(4)], "near_miss": near})
    number = int(re.search(r"JSON list of (\d+)", prompt)[1])
    rule = re.search(r"this rule of the text: (\w+)", prompt)
    topic = f"{rule[1].lower() if rule else 'plain'} {zlib.crc32(prompt.encode())}"
    checks = checks or {"must_not": ["excited"]}
    return json.dumps([{"prompt": f"Announce {topic} {n}", **checks} for n in range(number)])
