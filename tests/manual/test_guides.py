"""Each guide's commands and files work as they are written, and print what the page shows."""

import base64
import io
import re
import shutil

import openpyxl
import pytest
from manual.reader import TOP, follow, lint_workflows, page
from support import tutorial_model
from support.model_server import COUNTED, Call, Say, Tokens
from support.tutorial_model import DETAILS, OPENING, TONE


@pytest.fixture
def read_guide(project, model_server, tmp_path):
    """Commits the reader's own files, and follows a guide from among them."""

    def read(name, script, env=None):
        project.commit()
        model_server.script = script
        home = tmp_path / "home"
        home.mkdir(exist_ok=True)
        return follow(page(f"guides/{name}.md"), home, model_server, folder=project.root, env=env)

    return read


def release_notes(project):
    body = "\n\n".join([OPENING, TONE, DETAILS])
    project.skill(body=body, name="release-notes", description="Writes release notes.")


def skill_to_load(request, name):
    """The call with which Claude Code loads a skill, if it has that skill and has made no call."""
    if f"- {name}: " in request.text and not request.tool_results:
        return Say(calls=[Call("Skill", {"skill": name})])
    return None


def test_the_skill_guide_leads_from_no_cases_to_a_verdict_on_claude_code(
    project, read_guide, agent_env
):
    def script(request):
        if not request.tools:
            return tutorial_model.answer(request).text
        if not re.search("our users|customers", request.text):
            # The skill's description costs tokens too. A tie would buy a second round.
            tokens = Tokens(fresh=11 if "- release-notes: " in request.text else 10)
            return Say("They are major, minor and patch.", usage=tokens)
        note = "Changed: the app." if TONE in request.text else "We are excited (APP-1)!"
        return skill_to_load(request, "release-notes") or note

    release_notes(project)

    read_guide("skill", script, agent_env("claude"))


def workbook(cell):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append([24000, cell])
    book.save(content)
    return base64.b64encode(content.getvalue()).decode()


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_the_files_guide_has_the_workbooks_checked_and_judged(project, read_guide, agent_env):
    rule = "Make every figure that follows from another a formula."
    with_formula, without = workbook("=A1*1.04"), workbook(24960)

    def script(request):
        if not request.tools:
            return f"VERDICT: {'PASS' if '24960 (=A1*1.04)' in request.text else 'FAIL'}"
        if any(result.name == "Bash" for result in request.tool_results):
            return "Done."
        content = with_formula if rule in request.text else without
        save = Call("Bash", {"command": f"echo {content} | base64 -d > budget.xlsx"})
        return skill_to_load(request, "budget") or Say(calls=[save])

    project.skill(body=rule, name="budget", description="Makes workbooks.")

    read_guide("files", script, agent_env("claude"))


def test_the_mcp_guide_finds_a_misleading_description_and_proves_its_fix(project, read_guide):
    def words(text):
        return set(re.findall("[a-z]{4,}", text.lower()))

    def script(request):
        if request.tool_results:
            return Say("Done.", usage=COUNTED)
        tool = max(request.tools, key=lambda t: len(words(t.description) & words(request.prompt)))
        thread = int(re.search(r"\d+", request.prompt)[0])
        return Say(calls=[Call(tool.name, {"thread": thread})], usage=COUNTED)

    shutil.copy(TOP / "examples/thread-tools/server.py", project.root)

    read_guide("mcp-server", script)


def test_the_pull_request_guide_catches_a_bad_edit_and_has_a_sound_workflow(project, read_guide):
    release_notes(project)

    printed = read_guide("pull-request", tutorial_model.answer)

    assert "would settle it" not in "".join(printed), "a confirmed regression needs no more runs"
    lint_workflows(project.root)


def test_the_audit_guide_tells_a_helpful_an_idle_and_a_harmful_skill_apart(project, read_guide):
    def script(request):
        if not request.prompt.startswith("Name "):
            return tutorial_model.answer(request)
        return Say("Pass." if "Be terse." in request.system else "It is main.", usage=COUNTED)

    release_notes(project)
    for name, body in (("git-basics", "Use git."), ("terse", "Be terse.")):
        cases = [
            {"id": f"c{n}", "prompt": f"Name branch {n} for {len(body)}.", "must_keep": ["main"]}
            for n in range(8)
        ]
        project.skill(cases, body, name)

    read_guide("audit", script)
