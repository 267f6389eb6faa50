"""The tutorial's commands work as they are written, and print what the page shows."""

from manual.reader import follow, lint_workflows, page
from support import tutorial_model


def test_the_tutorial_leads_from_no_cases_to_a_build_that_catches_a_bad_edit(
    tmp_path, model_server
):
    model_server.script = tutorial_model.answer

    follow(page("tutorial.md"), tmp_path, model_server)

    app = tmp_path / "notes-app"
    assert tutorial_model.CLEARER in (app / "skills/release-notes/SKILL.md").read_text()
    lint_workflows(app)
