import base64

import liftcheck


def contents(files):
    return {file["path"]: base64.b64decode(file["content"]).decode() for file in files}


def scaffolded(project, script):
    project.write("skills/tidy/evals/seed.sh", script, executable=True)
    return {"scaffold": "evals/seed.sh"}


def test_the_transcript_tells_created_from_changed_deleted_and_untouched(trial):
    fixtures = {"same.txt": "1", "edited.txt": "1", "gone.txt": "1"}
    command = "mkdir -p out/a; printf new > out/a/b.txt; printf 2 > edited.txt; rm gone.txt"

    files = trial({"files": fixtures}, cmd=command)["files"]

    assert contents(files["created"]) == {"out/a/b.txt": "new"}
    assert contents(files["changed"]) == {"edited.txt": "2"}
    assert contents(files["untouched"]) == {"same.txt": "1"}
    assert files["deleted"] == ["gone.txt"]


def test_a_link_out_of_the_folder_and_a_fifo_are_not_collected(project, trial, monkeypatch):
    monkeypatch.setenv("OUTSIDE", str(project.write("../private/secret.txt", "secret").parent))
    command = (
        "d=$OUTSIDE; ln -s $d dir; ln -s dir/secret.txt file; mkfifo pipe; printf 1 > a; ln -s a b"
    )

    assert contents(trial(cmd=command)["files"]["created"]) == {"a": "1", "b": "1"}


def test_a_huge_file_is_listed_without_crowding_out_the_rest(trial):
    command = "dd if=/dev/null of=a.bin bs=1048576 seek=4096; printf small > b.txt"

    files = trial(cmd=command)["files"]

    assert contents(files["created"]) == {"a.bin": "", "b.txt": "small"}
    assert files["not_kept"] == ["a.bin"]


def test_a_scaffold_fills_the_folder_and_its_files_are_not_the_agents(project, trial, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "k")
    case = scaffolded(project, 'printf "key:$ACME_API_KEY home:$(ls -A ~)" > seeded.txt')

    outcome = trial(case, cmd="cat seeded.txt; printf 1 > made.txt")

    assert outcome["reply"] == "key: home:"
    assert contents(outcome["files"]["created"]) == {"made.txt": "1"}


def test_a_failed_scaffold_is_an_error_and_the_agent_is_not_called(project, trial):
    calls = []

    outcome = trial(scaffolded(project, "echo 'no network' >&2; exit 2"), agent=calls.append)

    assert outcome["kind"] == "scaffold"
    assert "no network" in outcome["cause"]
    assert not calls


def test_a_scaffold_that_always_fails_stops_the_run_early(project):
    case = scaffolded(project, "exit 1") | {"equals": "x"}
    skill = project.skill([case | {"id": f"c{n}", "prompt": f"{n}"} for n in range(30)])

    result = liftcheck.run(skill, cmd="cat", runs=1)

    assert result.exit_code == 3
    assert result.verdict is None
    assert len(result.trials()) < 30
