"""Runs the code of each page, in an empty folder.

A page's `python` blocks run as one script, and then its `sh run` blocks. A block whose first line
is a comment with a file's name is saved under that name first. `python no-run` is only compiled.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import parbo
from parbo.options import declared

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Left to start Ray by itself, another library would ask the cloud's metadata addresses.
ON_PRIVATE_RAY = """
import runpy
from parbo.run.executors.ray.local import private_ray
with private_ray({"cpu": 1}, workers=2):
    runpy.run_path("page.py", run_name="__main__")
"""


def blocks(page, kind=None):
    found = re.findall(r"^( *)```(.*?)\n(.*?)^\1```$", page.read_text("utf-8"), re.M | re.S)
    return [textwrap.dedent(code) for _, its_kind, code in found if kind in (None, its_kind)]


def has_code(page):
    if page.name == "recipes.md":  # test_recipes.py runs it, with the libraries that it needs
        return False
    return any(blocks(page, kind) for kind in ("python", "python no-run", "sh run"))


@pytest.mark.extended
@pytest.mark.parametrize("page", [*filter(has_code, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, python, write, tmp_path):
    for code in blocks(page, "python no-run"):
        compile(code, page.name, "exec")
    for code in blocks(page):
        if name := re.match(r"# (\w+\.\w+)\n", code):
            write(name[1], code)
    script = write("page.py", "\n\n".join(blocks(page, "python")))
    starts_ray = re.search(r"^(from|import) ray\b", script.read_text(), re.M)
    python(*(["-c", ON_PRIVATE_RAY] if starts_ray else [script]), HOME=str(tmp_path))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for code in blocks(page, "sh run"):
        subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": path}, check=True)


def test_the_reference_has_every_public_name_and_option():
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("python.md", "spaces.md"))
    returned_only = {"Prediction", "Recommendation", "Sampler"}
    names = {*parbo.__all__, *declared()} - returned_only
    assert [name for name in names if not re.search(rf"`(parbo\.)?{name}\b", text)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
