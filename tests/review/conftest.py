import json
import re
import signal
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from support.browser import browser, visit  # noqa: F401
from support.project import Finished

import liftcheck
from liftcheck.cli import app


class Reviewing:
    """A project with one run, and the steps of reviewing it."""

    def __init__(self, project):
        self.project = project

    def run(self, pairs=4, agent=None, header=None, case=None, **options):
        suite = [
            {
                "id": f"case-{number}",
                "prompt": "Tidy this up.",
                "input": f"Text number {number}.",
                "context": "release note",
                **(case or {"review": True}),
            }
            for number in range(pairs)
        ]
        skill = self.project.skill({"cases": suite, **(header or {})}, name="polish")
        return liftcheck.run(skill, agent=agent or self.agent, **{"runs": 1, **options})

    @staticmethod
    def agent(request):
        original = request.prompt.splitlines()[-1]
        return f"Crisp: {original}" if request.instructions else f"We utilize synergy: {original}"

    def review(self, *arguments):
        """Runs the command in this process. One that fails is run for real, for its exit code."""
        done = CliRunner().invoke(app, ["review", *map(str, arguments)])
        if done.exit_code:
            return self.project.liftcheck("review", *arguments)
        return Finished(0, done.stdout, done.stderr)

    def page(self, *arguments):
        file = self.project.root.parent / "review.html"
        done = self.review(*arguments, "--out", file)
        assert done.code == 0, done.err
        return file

    def content(self, *arguments):
        """All that the page tells its script."""
        source = self.page(*arguments).read_text(encoding="utf-8")
        return json.loads(re.search(r'id="content">(.*?)</script>', source)[1])

    def answers(self, content, reviewer, answer, at=1):
        """Writes the file that a page would. `answer(pair, crisp, wordy)` gets the outputs' ids."""
        given = {}
        for pair in content["pairs"]:
            crisp, wordy = sorted(pair["outputs"], key=lambda output: output["text"])
            if (said := answer(pair, crisp["id"], wordy["id"])) is not None:
                given[pair["id"]] = {"at": at, **said}
        heading = {"schema": 1, "format": "liftcheck-answers", "run": content["run"]}
        file = f"../answers/{reviewer}-{at}.json"
        return self.project.write(file, {**heading, "reviewer": reviewer, "answers": given})

    @contextmanager
    def served(self):
        process = self.project.start("review")
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            self.said_at_the_end, errors = process.communicate()
        assert process.returncode == 0, errors
        assert "Traceback" not in errors


@pytest.fixture
def reviewing(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Reviewing(project)
