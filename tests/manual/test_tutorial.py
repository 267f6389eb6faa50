"""The tutorial's commands work as they are written, and print what the page shows."""

from manual.reader import follow, page
from support import tutorial_model


def test_the_tutorial_leads_from_no_cases_to_a_better_text(tmp_path, model_server):
    model_server.script = tutorial_model.answer

    follow(page("tutorial.md").partition("## A second path")[0], tmp_path, model_server)

    app = tmp_path / "notes-app"
    assert tutorial_model.CLEARER in (app / "skills/release-notes/SKILL.md").read_text()
