"""The real `claude plugin eval` and liftcheck, on one plugin and one scripted model.

A case's graders weigh 1, 2, 4 and so on, so that its score tells which of them passed.
"""

import json
import os
import re
import subprocess
import uuid

import pytest
from support.agent_clis import with_own_temporary_folder
from support.model_server import Call, Say
from support.plugins import Plugin, front

pytestmark = pytest.mark.loopback_only

TRACKER = "mcp__plugin_acme_tracker__"
FIRE = Call("Skill", {"skill": "acme:tidy"})


def write(path, content):
    return Call("Write", {"file_path": path, "content": content})


def regex(pattern, more=""):
    return f"type: regex\npattern: '{pattern}'\n{more}"


def used(tool, more=""):
    return f"type: tool_used\ntool: {tool}\n{more}"


def order(before, after):
    return f"type: tool_order\nbefore: {before}\nafter: {after}"


def exists(path, wanted="true"):
    return f"type: file_exists\npath: '{path}'\nexists: {wanted}"


def judged(word, more="type: llm"):
    """The word is spelled backwards, so that the judge finds it only in what it grades."""
    return f"{more}\ncriteria: BACKWARDS {word[::-1]}"


class Parity:
    def __init__(self, project, server, env):
        self.plugin = Plugin(project)
        self._project = project
        self._env = env
        self._plays = {}
        self.expected = {}
        server.script = self._script

    def case(self, name, steps, passing=(), failing=(), **options):
        """A step is a call, a reply, or a function from the request to a reply."""
        graders = [*passing, *failing]
        weighed = {f"g{n}": f"{keys}\nweight: {2**n}" for n, keys in enumerate(graders)}
        self.plugin.case(name, f"Perform PLAY{len(self._plays)}.", **options, **weighed)
        self._plays[len(self._plays)] = steps
        self.expected[name.rpartition("/")[2]] = (2 ** len(passing) - 1) / (2 ** len(graders) - 1)

    def scores(self, two_arms):
        """Each case's score in each arm, once both programs have given the same."""
        ours, theirs = self._ours(two_arms), self._theirs(two_arms)
        assert ours == {arm: pytest.approx(scores) for arm, scores in theirs.items()}
        return ours

    def _ours(self, two_arms):
        done = self._project.liftcheck(
            *("run", self.plugin.root, "--agent", "claude", "--judge", "anthropic:judge"),
            *("--against", "without" if two_arms else "none", "--runs", 1, "--json"),
            env=self._env,
        )
        arms = ("candidate", "baseline")[: 1 + two_arms]
        assert done.json["status"] == "complete", done.out
        return {arm: {c["id"]: c[arm]["score"] for c in done.json["cases"]} for arm in arms}

    def _theirs(self, two_arms):
        out = self._project.root.parent / "theirs.json"
        command = ["claude", "plugin", "eval", self.plugin.root, "--trust-plugin", "--no-publish"]
        command += ["--ablation", "with-without" if two_arms else "none", "--runs", "1", "-j", "2"]
        command += ["--scaffold", "--allow-tools", "Write", "Edit", "--json", out]
        with with_own_temporary_folder(os.environ | self._env) as env:
            done = subprocess.run(
                command,
                cwd=self.plugin.root,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
            )
        assert out.exists(), done.stdout + done.stderr
        cases = json.loads(out.read_text(encoding="utf-8"))["cases"]
        assert not [run["error"] for c in cases for run in c["arms"]["with"] if run["error"]]
        arms = [("candidate", "score"), ("baseline", "scoreWithout")][: 1 + two_arms]
        return {arm: {c["name"]: c["aggregates"][key] for c in cases} for arm, key in arms}

    def _script(self, request):
        if wanted := re.search(r"BACKWARDS (\S+)", request.text):
            verdict = "PASS" if wanted[1][::-1] in request.text else "FAIL"
            return f"VERDICT: {verdict}" if "VERDICT" in request.text else verdict
        if "PLAYED SERVER" in request.text:
            return "osprey"
        steps = self._plays[int(re.search(r"PLAY(\d+)", request.text)[1])]
        step = steps[len(request.tool_results)]
        if isinstance(step, Call):
            return Say(calls=[Call(step.name, step.arguments)])
        return step(request) if callable(step) else step


@pytest.fixture
def parity(project, model_server, agent_env):
    return Parity(project, model_server, agent_env("claude"))


def results(request):
    return "\n".join(f"{'failed: ' * one.is_error}{one.text}" for one in request.tool_results)


def test_every_type_of_grader_gives_the_same_score(parity):
    parity.case(
        "regex",
        ["First line: café ١٢\nsecond line, line 3\n"],
        passing=[
            regex("FIRST", "flags: i"),
            regex("^second", "flags: m"),
            regex("١٢.second", "flags: s"),
            regex(r"(?<word>line), \k<word>"),
            regex(r"\p{L}+é", "flags: u"),
            regex("First", "flags: y"),
            regex("third", "match: not_contains"),
            regex("line", "match: count:3"),
            regex(r"\d", "match: count:1"),
            regex("third", "match: count:0"),
        ],
        failing=[
            regex("FIRST"),
            regex("^second"),
            regex("3$"),
            regex(r"caf\w"),
            regex("second", "flags: y"),
            regex("line", "match: not_contains"),
            regex("line", "match: count:2"),
        ],
    )
    glob, grep = Call("Glob", {"pattern": "*.md"}), Call("Grep", {"pattern": "é"})
    parity.case(
        "tools",
        [glob, FIRE, grep, glob, Call("Bash", {"command": "true"}), "Done."],
        passing=[
            used("Glob", "min: 2\nmax: 2"),
            used("Grep", """input_match: '^\\{"pattern":"é"\\}$'"""),
            used("Skill", """input_match: '"skill":"acme:tidy"'"""),
            used("Read", "min: 0\nmax: 0"),
            used("Bash"),
            order("Glob", "{tool: Skill, input_match: tidy}"),
            regex("RULES OF tidy", "target: trace"),
            regex('"name":"Grep"', "target: trace"),
        ],
        failing=[
            used("Glob", "max: 1"),
            used("glob"),
            used("Grep", "input_match: md"),
            used("Skill", "min: 0\nmax: 0"),
            order("Grep", "Glob"),
            order("Glob", "Read"),
            regex("PLAY", "target: trace"),
            regex("RULES OF tidy"),
        ],
    )
    seeded = "context: {scaffold_script: scaffold.sh}"
    edit = Call("Edit", {"file_path": "old.txt", "old_string": "seed", "new_string": "sprout"})
    read = Call("Read", {"file_path": "old.txt"})
    parity.case(
        "files",
        [write("docs/a/b.md", "heron"), write(".env.txt", "x"), read, edit, "Done, stork."],
        yaml=seeded,
        passing=[
            exists("docs/**"),
            exists("**/?.md"),
            exists("*.txt"),
            exists("kept.txt", "false"),
            regex("^docs/a/b.md$", "target: files\nflags: m"),
            regex("sprout", "target: {source: file, path: old.txt}"),
            regex("^seed", "target: {source: file, path: kept.txt}"),
            judged("stork"),
            judged("heron", "type: llm\nfocus: {source: file, path: docs/a/b.md}"),
            judged("stork", "type: baseline\nbaseline_file: old.jsonl"),
        ],
        failing=[
            exists("docs/*.md"),
            exists("docs"),
            exists("old.txt"),
            exists("docs/a/b.md", "false"),
            regex("old|heron", "target: files"),
            regex("x", "target: {source: file, path: gone.txt}\nmatch: not_contains"),
            judged("crane"),
            judged("heron", "type: llm\nfocus: files"),
            judged("crane", "type: baseline\nbaseline_file: old.jsonl"),
        ],
    )
    script = 'cp "$(dirname "$0")/seed.txt" old.txt; cp "$(dirname "$0")/../shared.txt" kept.txt'
    parity.plugin.write("evals/files/scaffold.sh", script, executable=True)
    parity.plugin.write("evals/files/seed.txt", "seed\n")
    parity.plugin.write("evals/shared.txt", "seed\n")
    parity.plugin.write("evals/files/old.jsonl", session("Hello.", "Done."))

    assert parity.scores(two_arms=False) == {"candidate": pytest.approx(parity.expected)}


def session(asked, answered):
    first, second, whole = (str(uuid.UUID(int=number, version=4)) for number in (1, 2, 3))
    common = {"sessionId": whole, "timestamp": "2026-01-01T00:00:00.000Z", "cwd": "/home/user"}
    answer = {"role": "assistant", "content": [{"type": "text", "text": answered}]}
    events = [
        {"type": "user", "uuid": first, "message": {"role": "user", "content": asked}},
        {"type": "assistant", "uuid": second, "parentUuid": first, "message": answer},
    ]
    return "".join(f"{json.dumps({'parentUuid': None} | common | one)}\n" for one in events)


def test_a_cases_settings_and_context_reach_the_model_alike(parity):
    def seen(request):
        return (
            f"{request.model} {request.text.count('heron')} {request.tool_names} {request.system}"
        )

    parity.case(
        "settings",
        [seen],
        keys="model: acme-1\nappend_system_prompt: Mind the stork.\ndisallowed_tools: [Grep]",
        passing=[regex("^acme-1 "), regex("Mind the stork"), regex(".Glob.")],
        failing=[regex(".Grep.,")],
    )
    parity.case(
        "resumed",
        [seen],
        yaml="context: {history_file: old.jsonl}",
        passing=[regex(r"^\S+ 2 ")],
        failing=[regex("noted", "target: trace")],
    )
    parity.plugin.write(
        "evals/resumed/old.jsonl", session("Recall the heron.", "The heron, noted.")
    )
    parity.case(
        "added",
        [Call("Glob", {"pattern": "**/*.txt"}), results],
        yaml="context: {add_dirs: [notes]}",
        passing=[used("Glob")],
        failing=[regex("a.txt"), exists("**/a.txt")],
    )
    parity.plugin.write("evals/added/notes/a.txt", "A note.")

    assert parity.scores(two_arms=False) == {"candidate": pytest.approx(parity.expected)}


def test_the_same_graders_count_in_each_arm(parity):
    def obeys(request):
        return "Tidied." if "RULES OF tidy" in request.text else "As it was."

    graders = [regex("Tidied"), regex("[.]"), used("Skill"), regex("x", "arm: with-only")]
    quiet = used("Skill", "min: 0\nmax: 0\narm: both")
    parity.case("helped", [FIRE, obeys], [*graders, quiet])

    assert parity.scores(two_arms=True) == {
        "candidate": {"helped": pytest.approx(3 / 19)},
        "baseline": {"helped": pytest.approx(2 / 19)},
    }


@pytest.fixture
def mocked(parity):
    put = parity.plugin.write
    put(".mcp.json", {"mcpServers": {"tracker": {"command": "false"}}})
    expect = "expect:\n  title: string\n  meta: {rank: [1, 2]}\n  team: /^OPS/i"
    answer = "Made {{input.title}} {{input.meta}}{{input.gone}}: {{file:fixtures/{input.team}.txt}}"
    put("evals/mocks/tracker/create.md", front(expect, answer))
    put("evals/mocks/tracker/fixtures/ops.txt", "heron")
    put("evals/mocks/tracker/close.md", front("error: true", "Locked."))
    return parity


def create(**changes):
    return Call(f"{TRACKER}create", {"title": "T", "meta": {"rank": "2"}, "team": "ops"} | changes)


def test_mocks_answer_alike(mocked):
    put = mocked.plugin.write
    put("evals/mocks/tracker/_server.md", front("type: agent\ntools: [find]", "PLAYED SERVER"))
    put("evals/mocks/tracker/_tools.json", {"tools": [{"name": "close", "inputSchema": {}}]})
    mocked.case(
        "answers",
        [create(), Call(f"{TRACKER}close"), Call(f"{TRACKER}find", {"q": 1}), results],
        passing=[
            regex(r'^Made T \{"rank":"2"\}: heron'),
            regex("^failed: .*Locked", "flags: m"),
            regex("osprey"),
            used(f"{TRACKER}create", """input_match: '"team":"ops"'"""),
            regex(f'"tool":"{TRACKER}create","input":\\{{"title":"T".*heron', "target: mock_calls"),
            regex('"isError":true', "target: mock_calls\nmatch: count:1"),
            judged("osprey", "type: llm\nfocus: mock_calls"),
        ],
        failing=[used("create"), regex("reopen", "target: mock_calls")],
    )
    mocked.case(
        "group/overridden", [create(), Call(f"{TRACKER}close"), results], [regex("^Own\\nGroup")]
    )
    put("evals/group/overridden/mocks/tracker/create.md", "Own")
    put("evals/group/mocks/tracker/close.md", "Group")
    mocked.case("unexpected", [create(meta={"rank": 3}), "Done."], failing=[regex("Done|^$")])

    assert mocked.scores(two_arms=False) == {"candidate": pytest.approx(mocked.expected)}


def test_only_a_server_that_is_not_the_plugins_is_there_without_it(mocked):
    looks = regex("heron", "target: mock_calls")
    mocked.case("own", [create(), results], [regex("heron"), regex("."), looks])
    mocked.case("other", [Call("mcp__wiki__page"), create(), results], [regex("stork"), looks])
    mocked.plugin.write("evals/other/mocks/wiki/page.md", "stork")

    assert mocked.scores(two_arms=True) == {
        "candidate": pytest.approx({"own": 1, "other": 1}),
        "baseline": pytest.approx({"own": 2 / 3, "other": 1 / 3}),
    }
