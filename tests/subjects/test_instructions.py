import shutil
import venv

import pytest
from support.versions import CASES, run_echo, snapshot, texts

import liftcheck
from liftcheck import limits


def suite(project, **instructions):
    project.write("evals/cases.json", {"instructions": instructions, "cases": CASES})
    return project.root


def old_then_new(project, path, template):
    project.write(path, template.replace("VERSION", "OLD"))
    project.commit()
    project.write(path, template.replace("VERSION", "NEW"))


def site_packages(project):
    """Gives the project an environment of its own, which git ignores."""
    project.write(".gitignore", ".venv\n")
    venv.create(project.root / ".venv", symlinks=True)
    return next(project.root.glob(".venv/lib/python*/site-packages")).relative_to(project.root)


@pytest.mark.parametrize(
    ("source", "path", "template"),
    [
        ({"file": "prompt.txt"}, "prompt.txt", "VERSION"),
        ({"command": "cat prompt.txt | tr -d x"}, "prompt.txt", "xVERSIONx"),
        ({"python": "app.prompts:TITLE"}, "app/prompts.py", "print('hi')\nTITLE = 'VERSION'"),
        ({"python": "app.prompts:title"}, "src/app/prompts.py", "def title(): return 'VERSION'"),
        ({"python": "lib/p.py:ALL.title"}, "lib/p.py", "ALL = {'title': 'VERSION'}"),
    ],
)
def test_each_arm_gets_the_text_of_its_own_version(project, source, path, template):
    root = suite(project, **source)
    old_then_new(project, path, template)
    before = snapshot(root)

    assert texts(root, "HEAD") == ("OLD", "NEW")
    assert snapshot(root) == before


EDITABLE_BY_PATH = "{root}/code\n"
EDITABLE_BY_HOOK = (
    "import sys, importlib.machinery as m; "
    "find = lambda name, path=None, target=None, m=m: "
    "m.PathFinder.find_spec(name, ['{root}/code']) if name == 'acme' else None; "
    "sys.meta_path.append(type('Hook', (), {{'find_spec': staticmethod(find)}}))\n"
)


@pytest.mark.parametrize("install", [EDITABLE_BY_PATH, EDITABLE_BY_HOOK], ids=["path", "hook"])
@pytest.mark.parametrize(
    "source",
    [
        {"python": "acme.prompts:TITLE"},
        {"command": ".venv/bin/python -c 'from acme.prompts import TITLE; print(TITLE)'"},
    ],
    ids=["python", "command"],
)
def test_an_editable_install_does_not_give_the_old_arm_the_new_text(project, install, source):
    packages = site_packages(project)
    project.write(packages / "acme.pth", install.format(root=project.root))
    project.write(packages / "dependency.py", "MARK = '!'")
    project.write("code/acme/__init__.py", "")
    root = suite(project, **source)
    old_then_new(
        project, "code/acme/prompts.py", "import dependency\nTITLE = 'VERSION' + dependency.MARK"
    )

    assert texts(root, "HEAD") == ("OLD!", "NEW!")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_an_old_version_borrows_node_modules_but_keeps_its_own_workspace_packages(project):
    project.write(".gitignore", "node_modules\n")
    project.write("node_modules/mark/index.js", "module.exports = '!'")
    (project.root / "node_modules/@acme").mkdir()
    (project.root / "node_modules/@acme/prompts").symlink_to("../../packages/prompts")
    project.write("print.js", "console.log(require('@acme/prompts') + require('mark'))")
    root = suite(project, command="node print.js")
    old_then_new(project, "packages/prompts/index.js", "module.exports = 'VERSION'")

    assert texts(root, "HEAD") == ("OLD!", "NEW!")


def test_an_absolute_path_in_the_command_leads_into_each_version(project):
    root = suite(project, command=f"cat {project.root}/prompt.txt")
    old_then_new(project, "prompt.txt", "VERSION")

    assert texts(root, "HEAD") == ("OLD", "NEW")


def test_code_in_an_old_copy_of_the_repository_runs_without_writing_to_it(project):
    root = suite(project, command="touch ran; sh print.sh")
    project.write("print.sh", "echo OLD")
    copy = shutil.copytree(root, root.parent / "copy")
    project.write("print.sh", "echo NEW")
    before = snapshot(copy)

    assert texts(root, str(copy)) == ("OLD", "NEW")
    assert snapshot(copy) == before


def test_built_code_that_git_ignores_is_not_passed_off_as_the_old_version(project):
    project.write(".gitignore", "dist/\n")
    root = suite(project, command="cat dist/prompt.txt")
    old_then_new(project, "dist/prompt.txt", "VERSION")

    with pytest.raises(liftcheck.UsageError, match=r"(?s)git ignores .*prompt.txt.*build first"):
        run_echo(root, against="HEAD")


def test_an_attribute_that_is_new_since_the_ref_says_so(project):
    root = suite(project, python="prompts:NEW")
    old_then_new(project, "prompts.py", "VERSION = 'text'")

    warnings = run_echo(root, against="HEAD").to_dict()["warnings"]

    assert "other-baseline" in [warning["code"] for warning in warnings]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"python": "absent:TITLE"}, "there is no module absent"),
        ({"python": "prompts:TITEL"}, "prompts has no TITEL"),
        ({"python": "prompts:COUNT"}, "COUNT is of type int, not text"),
        ({"python": "broken:TITLE"}, "ZeroDivisionError"),
        ({"command": "echo no such prompt >&2; exit 3"}, "no such prompt"),
        ({"command": "true"}, "gave no text"),
        ({"command": "yes"}, "output limit"),
        ({"file": "../outside.txt"}, "outside the repository"),
    ],
)
def test_text_that_cannot_be_fetched_stops_the_run_with_the_cause(project, source, said):
    project.write("prompts.py", "TITLE, COUNT = 'text', 3")
    project.write("broken.py", "1 / 0")
    project.write("../outside.txt", "PRIVATE")
    root = suite(project, **source)

    with pytest.raises(liftcheck.SuiteError, match=said) as refusal:
        run_echo(root)

    assert refusal.value.problems[0].file.endswith("cases.json")
    assert "Traceback" not in str(refusal.value)


def test_a_command_that_hangs_is_ended_though_never_before_the_least_time(project, monkeypatch):
    monkeypatch.setattr(limits, "FETCH_SECONDS_RANGE", (0.1, 120))

    with pytest.raises(liftcheck.SuiteError, match=r"cases\.json:.* did not end within 0\.1 s"):
        run_echo(suite(project, command="sleep 60"), timeout=0.01)


def test_check_runs_none_of_the_projects_code(project):
    root = suite(project, command="touch ran")

    assert liftcheck.check(root).exit_code == 0
    assert not (root / "ran").exists()
