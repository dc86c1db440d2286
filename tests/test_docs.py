"""The `python` blocks of each page of the manual run, top to bottom, as one program in an empty folder.

Its links lead somewhere, and its lists are whole.
"""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from queuety.store import own_schema
from tests.support import processes

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(?P<indent> *)```python\n(?P<code>.*?)^(?P=indent)```", re.MULTILINE | re.DOTALL)


def program_of(text):
    """The code of a page, each line under the number that it has there, so that a traceback points into the page."""
    lines = []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start("code")) - len(lines))
        lines += textwrap.dedent(block["code"]).splitlines()
    return "\n".join(lines)


def run(text, folder):
    script = folder / "page.py"
    script.write_text(program_of(text), encoding="utf-8")
    return processes.run(sys.executable, script.name, cwd=folder, timeout=90)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    assert len(BLOCK.findall(text)) == len(re.findall(r"^ *```python", text, re.MULTILINE)), "A block would be missed."
    done = run(text, tmp_path)
    assert done.returncode == 0, f"{page.name}:\n{done.stdout}{done.stderr}"


def test_a_broken_example_fails_at_its_line(tmp_path):
    done = run("```python\nn = 1\n```\n```py\nleft out\n```\n- Text\n  ```python\n  assert n == 2\n  ```\n", tmp_path)
    assert (done.returncode, "line 9" in done.stderr, "AssertionError" in done.stderr) == (1, True, True)


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose_of(target), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md"), *ROOT.glob("tests/*/README.md")]
    links = [(page, link) for page in pages for link in links_of(page)]
    assert len(links) > len(pages)
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_every_page_is_in_the_readmes_table():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\) \|", prose_of(ROOT / "README.md"), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])


def test_the_architecture_lists_our_own_tables():
    section = prose_of(ROOT / "docs" / "architecture.md").split("\n## Own tables\n")[1].split("\n## ")[0]
    assert set(re.findall(r"`(py_\w+)`", section)) == set(own_schema.TABLES)
