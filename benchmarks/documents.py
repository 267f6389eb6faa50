"""The CPU time of reading a document, against that of the library alone."""

import argparse
import io
import re
import statistics
import subprocess
import sys
from pathlib import Path

import openpyxl
import psutil
import pypdfium2

from liftcheck import documents
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.documents import pdf, workbook


def seconds(read, contents):
    def spent():
        processes = [psutil.Process(), *psutil.Process().children()]
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    began = spent()
    for content in contents:
        read(content)
    return (spent() - began) / len(contents)


def pdfium_alone(content):
    return [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(content)]


def openpyxl_alone(content):
    return list(openpyxl.load_workbook(io.BytesIO(content)).active.values)


def measure(name, path, alone, content, copies, rounds):
    def ours(content):
        assert documents.read(File(path, content), Isolation()).state == "whole"

    # Both formats allow bytes after their end, which keep the cache out of it.
    endings = (b" " * length for length in range(1, 1 + (rounds + 1) * copies))
    batches = [[content + next(endings) for _ in range(copies)] for _ in range(rounds + 1)]
    # The first batch loads the library in both processes.
    _, *pairs = [(seconds(ours, batch), seconds(alone, batch)) for batch in batches]
    ratio = statistics.median(mine / theirs for mine, theirs in pairs)
    mine, theirs = (statistics.median(column) * 1000 for column in zip(*pairs, strict=True))
    print(f"{name} ÷ the library: {ratio:.2f} ({mine:.0f} ms and {theirs:.0f} ms)")


def measure_start():
    code = "import liftcheck.cli, liftcheck.engine.plan.commands, liftcheck.checks.judge"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True)
    times = {name: int(own) for own, name in re.findall(rb"(\d+) \|.*\| +(\S+)", done.stderr)}
    assert not times.keys() & {b"openpyxl", b"docx", b"pptx", b"pypdfium2", b"PIL"}
    ours = sum(own for name, own in times.items() if name.startswith(b"liftcheck.documents"))
    ratio = sum(times.values()) / (sum(times.values()) - ours)
    print(f"A run's imports ÷ those without the reader: {ratio:.2f} ({ours / 1000:.0f} ms more)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    measure_start()
    page = "A line of about the length that a report's lines have, more or less.\n" * 45
    measure("A PDF of 20 pages", "a.pdf", pdfium_alone, pdf(*[page] * 20), 20, rounds)
    rows = ([f"Item {number}", number, number / 7, "paid", number % 9] for number in range(10_000))
    measure("A workbook of 10,000 rows", "a.xlsx", openpyxl_alone, workbook(*rows), 1, rounds)
