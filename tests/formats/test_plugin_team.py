"""A plugin of skills and rules, with nine `claude plugin eval` cases that share a scaffold."""

import pytest
from support.checking import problems
from support.plugins import Plugin, front

import liftcheck

SKILLS = ("ship", "review", "plan")
GROUPS = {
    "skills/ship": ("ship-small", "ship-dirty", "by-command"),
    "skills/review": ("finds-bug", "stays-quiet"),
    "skills/plan": ("splits-work",),
    "rules/routing": ("asks-first", "ship-goes-to-the-skill", "stays-small"),
}
SEEDED = "context:\n  scaffold_script: scaffold.sh"
SCAFFOLD = """#!/bin/bash
set -e
bash "$(git -C "$(dirname "$0")" rev-parse --show-toplevel)/evals/fixtures/build.sh" tiny
"""
SAYS = "type: regex\npattern: SEVEN"
CASE = "evals/skills/review/finds-bug"


@pytest.fixture
def kit(project):
    kit = Plugin(project, at=".", name="kit", skills=SKILLS)
    kit.write("liftcheck.toml", 'require_tag = true\nagainst = "none"\n')
    kit.write("rules/routing.md", "Send work to the skill that fits it.")
    kit.write("evals/fixtures/build.sh", 'cp -R "$(dirname "$0")/$1"/. .\n')
    kit.write("evals/fixtures/tiny/src/note.txt", "SEVEN")
    for group, names in GROUPS.items():
        tags = f"tags: [{group.partition('/')[2]}]"
        for name in names:
            prompt = "/kit:ship the branch" if name == "by-command" else "Do the work."
            if group == "rules/routing":
                kit.case(f"{group}/{name}", prompt, tags, says="type: regex\npattern: work")
            else:
                absent = "type: file_exists\npath: '*.bak'\nexists: false"
                kit.case(f"{group}/{name}", prompt, tags, SEEDED, says=SAYS, tidy=absent)
                kit.write(f"evals/{group}/{name}/scaffold.sh", SCAFFOLD, executable=True)
    project.commit()
    return kit


def scores(kit, **options):
    command = "cat; cat src/* 2>/dev/null; true"
    result = liftcheck.run(kit.root, cmd=command, runs=1, store=":memory:", **options)
    return {case["id"]: case["candidate"]["score"] for case in result.to_dict()["cases"]}


def test_the_valid_cases_pass_a_strict_check_and_each_broken_one_is_refused(kit):
    checked = liftcheck.check(kit.root, strict=True)
    assert (checked.cases, checked.problems, checked.exit_code) == (9, (), 0)

    routed = "evals/rules/routing/stays-small/prompt.md"
    faults = [
        (f"{CASE}/prompt.md", "Do the work.", "missing-tag"),
        (f"{CASE}/prompt.md", front("tags: [ship]", "Do the work."), "missing-tag"),
        (routed, front("tags: [ship]", "Do the work."), "missing-tag"),
        (f"{CASE}/prompt.md", front("tags: [review]"), "no-prompt"),
        (f"{CASE}/graders/tidy.md", front("type: file_exists\npath: a.txt"), "missing-key"),
        (f"{CASE}/graders/says.md", front("type: regex"), "missing-key"),
        (f"{CASE}/graders/says.md", front("type: regexp\npattern: x"), "bad-value"),
        (f"{CASE}/graders/says.md", front("type: regex\npattern: (?i)x"), "bad-regex"),
        (f"{CASE}/graders/says.md", front("type: llm"), "no-check"),
        (f"{CASE}/graders/says.md", front("type: tool_used\ntool: Bash\nmax: 0"), "never-passes"),
        (f"{CASE}/case.yaml", 'schema_version: "1.1"\nname: finds-bug', "missing-key"),
    ]
    for path, broken, code in faults:
        sound = (kit.root / path).read_text()
        kit.write(path, broken)
        assert [(p["code"], p["severity"]) for p in problems(kit.root)] == [(code, "error")]
        kit.write(path, sound)


def test_an_edit_to_one_skill_runs_its_cases_and_those_that_lead_to_it(project, kit):
    def edit(skill, body, description=None):
        about = f"name: {skill}\ndescription: {description or f'Does what {skill} says.'}"
        kit.write(f"skills/{skill}/SKILL.md", front(about, body))

    edit("review", "Read every line.")
    assert scores(kit, changed="HEAD").keys() == {*GROUPS["skills/review"]}

    edit("plan", "End with /kit:review.")
    project.commit()
    kit.write("skills/review/references/lists.md", "Check the tests.")
    assert scores(kit, changed="HEAD").keys() == {*GROUPS["skills/review"], "splits-work"}

    edit("ship", "Start with /kit:plan.")
    kit.case("rules/routing/asks-first", "/kit:plan it", "tags: [routing]", says=SAYS)
    project.commit()
    kit.write("skills/review/references/lists.md", "Check the docs.")
    by_way_of_plan = {"splits-work", "asks-first", *GROUPS["skills/ship"]}
    assert scores(kit, changed="HEAD").keys() == {*GROUPS["skills/review"], *by_way_of_plan}

    edit("review", "Read every line.", "Use it for any work.")
    assert len(scores(kit, changed="HEAD")) == 9


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({"hooks/start.sh": 'cat "$CLAUDE_PLUGIN_ROOT/skills/plan/SKILL.md"'}, 9),
        ({"hooks/start.sh": "for page in skills/*/SKILL.md; do cat $page; done"}, 9),
        (
            {
                "hooks/start.sh": "python3 tools/greet.py",
                "tools/greet.py": "import pages",
                "tools/pages/__init__.py": 'print(Path(ROOT, "skills", "plan", "SKILL.md"))',
            },
            9,
        ),
        (
            {
                ".claude-plugin/plugin.json": {"name": "kit", "hooks": {"command": "sh greet.sh"}},
                "greet.sh": "cat skills/plan/SKILL.md",
            },
            9,
        ),
        (
            {
                ".claude-plugin/plugin.json": {"name": "kit", "skills": ["./skills/plan"]},
                "tools/release.sh": "zip skills/plan",
                "README.md": "Try /kit:plan.",
                "CLAUDE.md": "To add a skill, copy skills/plan.",
                "rules/routing.md": "Send plans to /kit:plan.",
                "hooks/start.sh": "echo See README.md",
            },
            len(GROUPS["skills/plan"]),
        ),
    ],
    ids=["hook", "wildcard", "script elsewhere", "hook in the manifest", "nothing runs them"],
)
def test_an_edit_to_a_skill_that_a_hook_reads_runs_every_case(project, kit, files, count):
    for path, content in files.items():
        kit.write(path, content)
    project.commit()
    kit.write("skills/plan/references/steps.md", "Plan first.")

    assert len(scores(kit, changed="HEAD")) == count


def test_every_case_runs_with_the_tree_that_the_shared_script_copies(kit):
    assert list(scores(kit).values()) == [1] * 9
