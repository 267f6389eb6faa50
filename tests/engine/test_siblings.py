"""`--siblings`, and a folder of skills as the subject, on agents that are given text."""

import pytest
from support.checking import codes as problem_codes
from support.checking import only_problem
from support.simple import RULE, Logged, Obedient, cases, codes, warning

import liftcheck

ADVICE = "Keep every sentence short, and put the point that matters most to the reader first."
MORE = "Never change a number, a date or a name, even where it looks wrong to you at first."
LONG = f"{RULE}\n{ADVICE}\n{MORE}"


@pytest.fixture
def tidy(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.skill(name="title", description="Writes titles.", body="TITLE-RULES")
    project.skill(name="pdf", description="Fills forms.", body="PDF-RULES")
    return project.skill(cases(1), body=LONG)


def given(path, **options):
    """The result, and each trial's instructions, the shortest first."""
    agent = Obedient()
    result = liftcheck.run(path, agent=agent, runs=1, store=":memory:", **options).to_dict()
    return result, sorted((request.instructions or "" for request in agent.requests), key=len)


def test_both_arms_get_the_neighbours_before_the_subject(tidy):
    result, (without, with_it) = given(tidy, siblings=True)

    assert '<skill name="pdf">' in without and "TITLE-RULES" in without and RULE not in without
    assert with_it.startswith(without) and with_it.count(RULE) == 1
    assert result["siblings"] == ["pdf", "title"] and result["lift"]["estimate"] == 1
    assert "2 other skills" in warning(result, "siblings")


def test_an_api_gets_them_in_its_system_prompt(tidy, model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    model_server.script = lambda request: "good" if "PDF-RULES" in request.system else "bad"
    options = {"model": "gpt-4.1", "base_url": f"{model_server.url}/v1", "runs": 1}

    arms = liftcheck.run(tidy, agent="openai", siblings=True, **options).to_dict()["arms"]

    assert (arms["baseline"]["pass_rate"], arms["candidate"]["pass_rate"]) == (1, 1)


def test_the_settings_name_a_folder_and_a_keyword_overrides_them(project, tidy):
    project.write("vendor/office/sheets/SKILL.md", "---\nname: sheets\n---\nSHEET-RULES")
    project.write("liftcheck.toml", 'siblings = "vendor"')
    assert given(tidy)[0]["siblings"] == ["sheets"]
    assert given(tidy, siblings=False)[0]["siblings"] == []

    project.write("liftcheck.toml", "siblings = true")
    assert given(tidy)[0]["siblings"] == ["pdf", "title"]


def test_an_instruction_file_gets_the_projects_skills(project):
    project.write("AGENTS.md", RULE)
    project.write("evals/cases.json", cases(1))
    project.write(".claude/skills/pdf/SKILL.md", "---\nname: pdf\n---\nPDF-RULES")

    assert all("PDF-RULES" in text for text in given(project.root, siblings=True)[1])


@pytest.mark.parametrize(
    ("folder", "words"),
    [("nowhere", "does not exist"), ("skills/tidy/evals", "no skill"), ("skills/pdf", "one skill")],
)
def test_a_folder_without_skills_is_refused(tidy, folder, words):
    with pytest.raises(liftcheck.UsageError, match=words):
        given(tidy, siblings=folder)


def test_a_skill_with_no_neighbour_runs_and_says_so(project):
    assert "sibling-not-loaded" in codes(given(project.skill(cases(1)), siblings=True)[0])


def test_trials_are_reused_until_a_neighbour_changes(project, tidy):
    agent = Logged(project)

    def calls(**options):
        return liftcheck.run(tidy, cmd=agent.command, runs=1, **options).to_dict()["calls"]["agent"]

    assert [calls(), calls(siblings=True), calls(siblings="skills"), calls()] == [2, 2, 0, 0]
    project.write("skills/pdf/evals/cases.json", cases(2))
    project.write("skills/pdf/scripts/fill.py", "print('never shown to this agent')")
    assert calls(siblings=True) == 0
    project.skill(name="pdf", description="Fills in forms.")
    assert calls(siblings=True) == 2


def test_no_form_of_the_subject_and_no_suite_reaches_the_baseline(project, tidy):
    skills, page = tidy.parent, (tidy / "SKILL.md").read_text()
    (skills / "alias").symlink_to("tidy")
    project.write("skills/installed/SKILL.md", "---\nname: tidy\n---\nSECRET of another day")
    project.write("skills/tidy-old/SKILL.md", "---\nname: tidy-old\n---\nSECRET of last year")
    project.write("skills/neat/SKILL.md", page.replace("tidy", "neat").replace("Tidies", "Mends"))
    project.write("skills/pdf/references/style.md", page)
    project.write("skills/pdf/references/forms.md", "FORMS")
    project.write("skills/tidy/notes.bin", "SECRET notes")
    (skills / "pdf/linked").symlink_to("../tidy")
    project.write("skills/pdf/evals/cases.json", cases(1, must_not=["SECRET"]))
    project.write("skills/title/checks/cases.json", cases(1, must_not=["SECRET"]))
    project.write("skills/title/evals.json", [{"query": "SECRET", "should_trigger": True}])
    project.write("skills/title/out/summary.md", "## liftcheck: better SECRET")
    project.write("skills/broken/SKILL.md", "é".encode("utf-16"))
    seen = []

    def agent(request):
        files = (file for file in request.folder.rglob("*") if file.is_file())
        seen.append({str(file.relative_to(request.folder)): file.read_text() for file in files})
        return "good"

    options = {"siblings": True, "point_to_skill": True, "runs": 1}
    result = liftcheck.run(tidy, agent=agent, **options).to_dict()

    without, with_it = sorted(seen, key=len)
    pages = ("pdf/SKILL.md", "pdf/references/forms.md", "title/SKILL.md")
    assert sorted(without) == [f"other-skills/{name}" for name in pages]
    assert without.items() < with_it.items()
    left_out = warning(result, "sibling-not-loaded")
    assert all(name in left_out for name in ("installed", "tidy-old", "neat", "style.md", "broken"))


def test_skills_from_one_template_are_neither_copies_nor_contamination(project):
    for name in ("pdf", "title", "sheets"):
        project.skill(name=name, description=f"About {name}.", body=f"{ADVICE}\n{MORE}")
    tidy = project.skill(cases(1), body=LONG)

    def agent(request):
        read = {"name": "Read", "arguments": {}, "result": f"{ADVICE}\n{MORE}"}
        return {"reply": ADVICE, "tool_calls": [read]}

    def run(**options):
        return liftcheck.run(tidy, agent=agent, runs=1, store=":memory:", **options).to_dict()

    among = run(siblings=True)

    assert len(among["siblings"]) == 3
    assert not {"contaminated", "subject-in-baseline"} & set(codes(among))
    assert {"contaminated", "subject-in-baseline"} <= set(codes(run()))


def test_an_old_version_meets_todays_neighbours_and_not_itself(project, tidy):
    project.skill(body="OLD-RULES, as they stood for a long time before the rewrite.")
    project.commit()
    old = (tidy / "SKILL.md").read_text()
    project.write("skills/kept/SKILL.md", old.replace("tidy", "kept"))
    project.skill(body=LONG, description="Makes text plain.")
    project.skill(name="pdf", description="Fills forms.", body="NEW-PDF")

    result, texts = given(tidy, siblings=True, against="HEAD")

    assert result["siblings"] == ["pdf", "title"]
    assert [("NEW-PDF" in text, "OLD-RULES" in text) for text in texts] == [
        (True, True),
        (True, False),
    ]


def test_candidates_are_not_each_others_siblings(project, tidy):
    project.skill(name="terse", description="Cuts words.", body="TERSE")
    project.skill(name="plain", description="Makes it plain.", body="PLAIN")

    result, texts = given(tidy, siblings=True, candidate=["skills/terse", "skills/plain"])

    assert [each["siblings"] for each in result["results"]] == [["pdf", "title"]] * 2
    assert not any("TERSE" in text and "PLAIN" in text for text in texts)


def test_improve_tries_every_text_among_them(project, tidy):
    project.skill(cases(12), body="Be brief.")
    agent, page = Obedient(), (tidy / "SKILL.md").read_text().replace("Be brief.", RULE)

    result = liftcheck.improve(
        tidy, agent=agent, editor=lambda request: f"```\n{page}```", siblings=True
    ).to_dict()

    assert result["held_out"]["siblings"] == ["pdf", "title"]
    assert all("PDF-RULES" in request.instructions for request in agent.requests)


def test_an_earlier_run_among_other_skills_is_no_baseline(project, tidy):
    options = {"cmd": Logged(project).command, "runs": 1, "siblings": True}
    liftcheck.run(tidy, **options)
    assert liftcheck.run(tidy, baseline="latest", **options).to_dict()["status"] == "complete"

    project.skill(name="pdf", description="Fills in forms.")

    with pytest.raises(liftcheck.UsageError, match="differ in pdf"):
        liftcheck.run(tidy, baseline="latest", **options)


def test_prove_ablate_and_shards_take_the_flag(project, tidy):
    project.skill(cases(2), body="Be brief.")
    project.commit()
    project.skill(body=f"# One\n{RULE}\n# Two\n{ADVICE}")
    agent = f"case $(cat) in *PDF*'{RULE}'*) echo good;; *PDF*) echo bad;; *) exit 1; esac"
    common = ("skills/tidy", "--cmd", agent, "--no-sandbox", "--json", "--siblings")

    proved = project.liftcheck("prove", *common, "--case", "case-1")
    ablated = project.liftcheck("ablate", *common)
    for shard in (1, 2):
        project.liftcheck("run", *common, "--shard", f"{shard}/2", "--out", f"../{shard}")
        project.skill(name="title", description="Writes headings.")
    merged = project.liftcheck("merge", "../1", "../2")

    assert (proved.code, proved.json["siblings"]) == (0, ["pdf", "title"])
    assert "helps" in [section["finding"] for section in ablated.json["sections"]]
    assert merged.code == 2 and "differ in their siblings" in merged.text


@pytest.mark.parametrize("shelf", ["skills", ".claude/skills"])
@pytest.mark.parametrize("suite_beside", [True, False])
def test_a_folder_of_skills_is_a_subject_with_old_versions(project, shelf, suite_beside):
    for name in ("pdf", "title"):
        project.write(f"{shelf}/{name}/SKILL.md", f"---\nname: {name}\n---\n{name} rules")
    project.write(f"{shelf}/pdf/evals/notes.md", "SECRET")
    home = project.root / (shelf if suite_beside else ".")
    project.write(home / "evals/cases.json", cases(1))
    project.commit()
    project.write(f"{shelf}/title/SKILL.md", f"---\nname: title\n---\n{RULE}")

    result, texts = given(home, against="HEAD")

    assert result["lift"]["estimate"] == 1
    assert all("pdf rules" in text and "SECRET" not in text for text in texts)


def test_check_knows_which_winners_can_be_loaded(project, tidy):
    def wanting(*winners):
        listed = [{"id": name, "prompt": "Go.", "triggers": name} for name in winners]
        return project.skill(listed)

    assert "--siblings" in only_problem(wanting("pdf"))["hint"]
    project.skill(name="tidy-old")
    assert "--siblings" not in only_problem(wanting("tidy-old"))["hint"]

    project.write("liftcheck.toml", "siblings = true")
    assert not problem_codes(wanting("pdf"))
    assert "pdf, title" in only_problem(wanting("pfd"))["hint"]
    assert "to win the same prompt" in only_problem(wanting("pdf", "tidy"))["message"]
    hidden = "---\nname: pdf\ndescription: Fills.\ndisable-model-invocation: true\n---\n"
    project.write("skills/pdf/SKILL.md", hidden)
    assert only_problem(wanting("pdf"))["code"] == "never-passes"
