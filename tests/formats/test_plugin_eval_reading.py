"""Plugin-eval folders, run on a Python agent. test_parity.py compares them with the original."""

import json
import random

import pytest
from support.odd_data import OddData
from support.plugins import SAYS_DONE, Plugin, front

import liftcheck
from liftcheck import formats


def run(path, agent=lambda request: "done", **options):
    options = {"against": "none", "runs": 1, "store": ":memory:"} | options
    return liftcheck.run(path, agent=agent, **options).to_dict()


def scores(result, arm="candidate"):
    return {case["id"]: case[arm]["score"] for case in result["cases"]}


def test_the_frontmatter_and_its_prompt_win_over_case_yaml(plugin):
    yaml = "tags: [old]\nexecution: {prompt: From the YAML.}"
    plugin.case("both", "From the body.", keys="name: renamed\ntags: [new]", yaml=yaml)
    plugin.case("alone", None, yaml=yaml)
    echo = {"agent": lambda request: prompts.append(request.prompt) or "done"}
    prompts = []

    assert scores(run(plugin.root, tag="new", **echo)) == {"renamed": 1}
    assert scores(run(plugin.root, tag="old", **echo)) == {"alone": 1}
    assert prompts == ["From the body.", "From the YAML."]


def test_the_score_is_the_weighted_share_of_inline_and_file_graders(plugin):
    inline = "graders:\n- {name: first, type: regex, pattern: absent, weight: 2.5}"
    plugin.case("mixed", yaml=inline, says=SAYS_DONE, body=("type: regex\nweight: 0.5", " ^d "))

    assert scores(run(plugin.root)) == {"mixed": pytest.approx(1.5 / 4)}


def test_a_with_only_grader_counts_with_one_arm_and_not_against_without(plugin):
    plugin.case("armed", says=SAYS_DONE, extra="type: regex\npattern: absent\narm: with-only")

    assert scores(run(plugin.root)) == {"armed": 0.5}
    assert scores(run(plugin.root, against="without")) == {"armed": 1}


def test_a_case_whose_graders_all_need_the_plugin_stays_out_of_the_lift(plugin):
    plugin.case("plain")
    plugin.case("needy", says=f"{SAYS_DONE}\narm: with-only")

    result = run(plugin.root, against="without")

    assert scores(result) == {"needy": 1, "plain": 1}
    assert [case["id"] for case in result["cases"] if case["baseline"]] == ["plain"]


def test_the_judge_gets_the_rubric_but_not_the_expected_outcome(plugin):
    plugin.case("judged", keys="expected_outcome: FOR READERS", short=("type: llm", "Is short."))
    asked = []

    result = run(plugin.root, judge=lambda request: asked.append(request.prompt) or "VERDICT: PASS")

    assert scores(result) == {"judged": 1}
    assert "Is short." in asked[0]
    assert "FOR READERS" not in asked[0]


@pytest.mark.parametrize("manifest", [{"experimental": {"evals": "qa"}}, {}], ids=["named", "not"])
def test_a_moved_eval_folder_is_found_from_anywhere(project, manifest):
    plugin = Plugin(project, **manifest)
    for name in ("a", "group/b", "group/c", "results/old/d"):
        plugin.case(name, under="qa")
    told = []

    result = run(plugin.root, lambda request: told.append(request.instructions) or "done")

    assert set(scores(result)) == {"a", "b", "c"}
    assert "RULES OF tidy" in told[0]
    assert "pattern" not in told[0]
    cases_from = {"..": "abc", "qa": "abc", "qa/group": "bc", "qa/group/b": "b"}
    for start, ids in (cases_from | {"qa/a/prompt.md": "a"}).items():
        (suite,) = formats.load([plugin.root / start]).suites
        assert [case.id for case in suite.cases] == list(ids)
        assert (suite.subject, suite.private) == (plugin.root, (plugin.root / "qa",))


def test_cases_left_in_evals_after_a_move_are_named_and_not_run(project):
    plugin = Plugin(project, experimental={"evals": "qa"})
    plugin.case("moved", under="qa")
    plugin.case("left")

    checked = liftcheck.check(project.root)

    assert (checked.suites, checked.cases) == (1, 1)
    assert [problem.code for problem in checked.problems] == ["not-run"]


def test_a_link_that_leads_in_a_circle_does_not_hide_its_case(plugin):
    plugin.case("plain")
    (plugin.case("linked") / "loop").symlink_to("loop")

    assert liftcheck.check(plugin.root).to_dict() == {"suites": 1, "cases": 2, "problems": []}


def test_a_plugin_outside_any_repository_is_read_from_one_of_its_cases(project, tmp_path):
    plugin = Plugin(project, at="../loose")
    folder = plugin.case(
        "a/b/c", yaml="context: {add_dirs: [notes]}", keys="plugins: [../../../..]"
    )
    plugin.write("evals/a/b/c/notes/n.txt", "A note.")

    assert liftcheck.check(folder).to_dict() == {"suites": 1, "cases": 1, "problems": []}


def test_each_case_runs_with_the_plugin_that_it_names(project):
    plugin = Plugin(project, skills=("tidy", "title"))
    for skill in ("tidy", "title"):
        only_own = f"type: regex\npattern: '^(?![^]*OF (?!{skill}))[^]*RULES OF {skill}'"
        plugin.case(skill, keys=f"plugins: [../../skills/{skill}]", own=only_own)

    result = run(plugin.root, lambda request: request.instructions)

    assert [scores(one) for one in result["results"]] == [{"tidy": 1}, {"title": 1}]


def test_suites_of_three_formats_share_one_folder(plugin):
    plugin.case("folder")
    plugin.write("evals/cases.yaml", "- {id: native, prompt: Say it., must_keep: [done]}")
    plugin.write("evals/evals.json", {"evals": [{"prompt": "Say it.", "expected_output": "Done."}]})
    plugin.write("evals/fixtures/repo/prompt.md", "Only a fixture.")

    checked = liftcheck.check(plugin.root)

    assert (checked.suites, checked.cases, checked.exit_code) == (3, 3, 0)


def test_a_scaffold_reaches_its_own_files_and_shared_ones(project, plugin):
    script = """
        here="$(dirname "$0")"
        cat "$here/own.txt" > seen.txt
        source "$here/../shared/lib.sh"
    """
    plugin.case(
        "seeded",
        yaml="context: {scaffold_script: scaffold.sh}",
        saw=r"type: regex" "\n" r"pattern: '^own\nshared\s*$'",
    )
    plugin.write("evals/seeded/scaffold.sh", script, executable=True)
    plugin.write("evals/seeded/own.txt", "own\n")
    plugin.write("evals/shared/lib.sh", 'cat "$(dirname "${BASH_SOURCE[0]}")/data.txt" >> seen.txt')
    plugin.write("evals/shared/data.txt", "shared\n")

    assert scores(run(plugin.root, agent=None, cmd="cat seen.txt")) == {"seeded": 1}


def test_a_scaffold_without_its_executable_bit_still_runs(plugin):
    plugin.case("seeded", yaml="context: {scaffold_script: scaffold.sh}")
    plugin.write("evals/seeded/scaffold.sh", "echo done > state.txt\n")

    assert scores(run(plugin.root, agent=None, cmd="cat state.txt")) == {"seeded": 1}


def test_a_history_reaches_an_agent_that_cannot_resume_a_session(project, plugin):
    events = [
        {"type": "summary", "summary": "Not a turn."},
        {"type": "user", "message": {"content": "The word is heron."}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Noted."}]}},
    ]
    recalls = "type: regex\npattern: 'heron[^]*Noted[^]*Say it'"
    plugin.case("resumed", yaml="context: {history_file: old.jsonl}", recalls=recalls)
    plugin.write("evals/resumed/old.jsonl", "\n".join(map(json.dumps, events)))

    assert scores(run(plugin.root, agent=None, cmd="cat")) == {"resumed": 1}


def test_files_saved_on_windows_score_the_same(plugin):
    folder = plugin.case("saved", keys="tags: [smoke]", yaml="runs: 2", body=("type: regex", "ne$"))
    for file in folder.rglob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))

    assert scores(run(plugin.root, tag="smoke")) == {"saved": 1}


def test_any_weights_give_the_weighted_share(plugin):
    chance, shares = random.Random(0), {}
    for name in map(str, range(20)):
        weights = chance.sample(range(1, 41), k=chance.randint(1, 6))
        graders = [(weight, chance.random() < 0.5) for weight in weights]
        inline = [
            {"name": f"g{n}", "type": "regex", "pattern": "done", "weight": weight / 4}
            | ({} if passes else {"match": "not_contains"})
            for n, (weight, passes) in enumerate(graders)
        ]
        case = {"schema_version": "1.1", "name": name, "execution": {"prompt": f"Say {name}."}}
        plugin.write(f"evals/{name}/case.yaml", case | {"graders": inline})
        passed = sum(weight for weight, passes in graders if passes)
        shares[name] = passed / sum(weights)

    assert scores(run(plugin.root)) == pytest.approx(shares)


def test_whatever_the_files_hold_the_case_is_counted_and_every_problem_has_a_place(plugin):
    paths = [".", "..", "/", "graders", "prompt.md", "x" * 300, "\0"]
    words = ["", "agent", "file", "count:1", "(", "é", *paths]
    odd = OddData([*words, -1, 0, 1, 3], "source path tool input_match EVAL_A")
    kinds = {"regex": "pattern flags match target", "tool_used": "tool input_match min max"}
    kinds |= {"tool_order": "before after", "file_exists": "path exists", "llm": "criteria focus"}
    kinds |= {"baseline": "baseline_file criteria"}
    for number, (kind, keys) in enumerate([*kinds.items()] * 25):
        plugin.case(
            f"case-{number}",
            keys=json.dumps(odd.mapping("name tags plugins env runs max_turns allowed_tools")),
            yaml=f"context: {json.dumps(odd.mapping('scaffold_script history_file add_dirs'))}",
            says=json.dumps({"type": kind} | odd.mapping(f"{keys} weight arm", most=6)),
        )
        mock = json.dumps(odd.mapping("type expect error abort_when"))
        body = f"{{{{file:{odd.chance.choice(words)}}}}}"
        plugin.write(f"evals/case-{number}/mocks/s/t.md", front(mock, body))

    checked = liftcheck.check(plugin.root)

    assert checked.cases == 150
    assert all(p.file.startswith(str(plugin.root)) and p.line >= 1 for p in checked.problems)
