"""The manual's links, figures and lists agree with what they point to."""

import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

TOP = Path(__file__).parents[2]
DOCS = sorted(TOP.glob("docs/**/*.md"))
PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *DOCS, *TOP.glob("examples/**/README.md")]


def read(page):
    return (TOP / page).read_text(encoding="utf-8")


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(read(page))


def links(page):
    inline = (token for block in parsed(page) for token in block.children or ())
    return [
        t.attrs.get("href", t.attrs.get("src")) for t in inline if t.attrs.keys() & {"href", "src"}
    ]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parsed(page)
    headings = (
        tokens[index + 1].children for index, t in enumerate(tokens) if t.type == "heading_open"
    )
    texts = ("".join(part.content for part in heading) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def test_every_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in (url for url in map(urlsplit, links(page)) if not url.scheme):
            target = page.parent / unquote(link.path) if link.path else page
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.relative_to(TOP)}: {link.geturl()}")

    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {page.relative_to(TOP).as_posix() for page in DOCS} - set(links("README.md")) == set()


def test_the_manual_has_at_most_30_000_words():
    assert sum(len(read(page).split()) for page in ("README.md", *DOCS)) <= 30_000


def test_the_glossary_defines_each_term_once():
    _, glossary = read("docs/reference/verdicts.md").split("## Terms")
    terms = Counter(re.findall(r"\*\*(.+?)\*\*", " ".join(glossary.split())))

    assert {"arm", "gate", "lift", "trial"} <= terms.keys()
    assert [term for term, times in terms.items() if times > 1] == []


def table_rows(page, first_heading):
    """The rows of a page's table, each as a mapping from its headings."""
    table = re.search(rf"^\| {first_heading} \|.*?\n\n", read(page), re.DOTALL | re.MULTILINE)
    headings, _, *rows = (line[2:-2].split(" | ") for line in table[0].strip().splitlines())
    return {row[0]: dict(zip(headings, row, strict=False)) for row in rows}


def test_the_readmes_table_is_the_benchmarks():
    published = list(table_rows("docs/reference/method.md", "suites").values())[:5]
    columns = ("habit", "calls", "better")

    shown = [list(row.values())[1:] for row in table_rows("README.md", "Published suites").values()]

    assert shown == [[row[column] for column in columns] for row in published]


def test_the_readmes_other_figures_are_those_of_their_pages():
    readme, verdicts, method, speed = (
        " ".join(read(page).split())
        for page in (
            "README.md",
            "docs/reference/verdicts.md",
            "docs/reference/method.md",
            "docs/reference/speed.md",
        )
    )
    risk = re.search(r"at most (\S+) of runs: ", verdicts)
    cpu = re.search(r"HTTP agent.*?liftcheck (\S+) ms.*?evals ([\d.]+).*?promptfoo ([\d.]+)", speed)

    claims = [
        f"replays {re.search('replays ([0-9]+) comparisons', method)[1]} published comparisons",
        f"in at most {risk[1]} of runs",
        f"takes {cpu[1]} ms of liftcheck's CPU",
        f"{cpu[2]} ms in pydantic-evals, and {cpu[3]} ms in promptfoo",
    ]
    assert [claim for claim in claims if claim not in readme] == []


def code_values(node, positions, in_warnings):
    """The expressions at `node` that stand for a code."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args):
            # Of two methods with one name, the one with more parameters has a key before the code.
            given = [args[index] for index in positions.get(name, ()) if index < len(args)]
            yield from given[-1:] if len(args) > 3 else given[:1]
            yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
        case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id="code"), *_])], value=ast.Tuple()):
            yield node.value.elts[0]
        case ast.FunctionDef(args=args):
            defaults = zip(reversed(args.args), reversed(args.defaults), strict=False)
            yield from (value for parameter, value in defaults if parameter.arg == "code")
        case ast.Yield(value=ast.Tuple(elts=parts)) if in_warnings:
            yield from parts[:2]


def codes_in_source():
    nodes = [
        (file, node)
        for file in TOP.glob("src/liftcheck/**/*.py")
        for node in ast.walk(ast.parse(read(file)))
        if isinstance(node, (ast.Call, ast.Assign, ast.FunctionDef, ast.Yield))
    ]
    # `report` is a local name for a place's `error` or `warning`.
    positions = {"Notice": [0], "Problem": [2], "report": [0]}
    for _, node in nodes:
        if isinstance(node, ast.FunctionDef):
            names = [parameter.arg for parameter in node.args.args if parameter.arg != "self"]
            if "code" in names:
                positions[node.name] = sorted({*positions.get(node.name, ()), names.index("code")})
    codes = set()
    for file, node in nodes:
        for value in code_values(node, positions, file.name in ("warnings.py", "secrets.py")):
            choices = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
            texts = [choice.value for choice in choices if isinstance(choice, ast.Constant)]
            codes |= {text for text in texts if re.fullmatch("[a-z]+(-[a-z]+)*", str(text))}
            # A code that is computed, or kept under another name, would go uncounted.
            if not texts and makes_a_message(node):
                assert ast.unparse(value) == "code", f"{file}:{value.lineno}"
    return codes


def makes_a_message(node):
    name = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2]
    return name in ("Notice", "Problem", "error", "warning", "warn") and len(node.args) > 1


def test_one_page_lists_exactly_the_codes_that_the_source_can_give():
    first_cells = re.findall(r"^\| (`.+?) \|", read("docs/reference/codes.md"), re.MULTILINE)

    codes = codes_in_source()

    assert set(re.findall("`(.+?)`", " ".join(first_cells))) == codes
    assert len(codes) <= 100
