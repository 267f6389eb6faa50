"""The files of replies that `grade` takes."""

import pytest

import liftcheck

CASES = [{"id": name, "prompt": "Go.", "equals": 'Yes, "so"\nit is.'} for name in ("a", "7")]
CELL, STRING = '"Yes, ""so""\nit is."', r'"Yes, \"so\"\nit is."'


def grade(project, name, content):
    file = project.write(name, content.encode())
    return liftcheck.grade(project.skill(CASES), outputs=file, store=":memory:").to_dict()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.csv", f"id,reply\na,{CELL}\na,No\n7,{CELL}\n"),
        ("O.CSV", f"\ufeffCase ID;Model;Output\r\na;m;{CELL}\r\n;;\r\n a ;m;No\r\n7;m;{CELL}"),
        ("o.csv", f"Replies, May\n\nid;reply\na;{CELL}\na;No\n7;{CELL}\n"),
        ("o.csv", f"sep=|\r\nid|reply\r\na|{CELL}\r\na|No\r\n7|{CELL}\r\n"),
        ("o.tsv", f"response\tcase\n{CELL}\ta\nNo\ta\n{CELL}\t7\n\n"),
        (
            "o.jsonl",
            f'{{"id": "a", "output": [{STRING}, "No"]}}\n\n{{"id": 7.0, "reply": {STRING}}}',
        ),
        ("o.jsonl", f'{{"a": {STRING}}}\n{{"a": "No"}}\n{{"7": {STRING}}}\n'),
        ("o.json", f'[{{"id": "a", "text": [{STRING}, "No"]}}, {{"id": 7, "text": {STRING}}}]'),
    ],
)
def test_rows_with_one_id_are_that_cases_samples(project, name, content):
    cases = grade(project, name, content)["cases"]

    assert [(case["id"], case["candidate"]["score"]) for case in cases] == [("a", 0.5), ("7", 1)]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("o.csv", "id,reply\na,Yes, so\n", "o.csv:2.*more cells"),
        ("o.csv", 'id,reply\na,"x\ny"\n7,"open\n', "o.csv:4.*not valid CSV"),
        ("o.csv", "id,result\na,x\n", "no reply"),
        ("o.csv", "id,reply,answer\na,x,y\n", '"reply" and "answer"'),
        ("o.csv", "id,arm,reply\na,old,x\na,new,y\n", "o.csv:3.*more than one arm"),
        ("o.csv", "id,reply,reply\na,x,y\n", "o.csv:1.*twice"),
        ("o.csv", "id,reply\n", "empty"),
        ("o.csv", "name,reply\na,x\n", 'o.csv:1.*no column "id"'),
        ("o.jsonl", '{"id": "a", "reply": "x"}\n{"reply": "y"}', "o.jsonl:2.*names no case"),
        ("o.jsonl", '{"id": "a", "reply": {"text": "x"}}', "not a string"),
    ],
)
def test_rows_that_are_unclear_are_refused_at_their_line(project, name, content, words):
    with pytest.raises(liftcheck.UsageError, match=words):
        grade(project, name, content)
