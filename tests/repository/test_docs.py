"""The docs' links, and that they keep up with the settings and the commands."""

import re

import pytest
import typer.main

from diagtree.cli import app
from helpers import ROOT
from scripts import settings_reference

PAGES = sorted(ROOT.glob("docs/*.md"))


def anchors(page):
    found = []
    for heading in re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(f"{anchor}-1" if anchor in found else anchor)
    return found


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda p: p.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_settings_page_is_current_and_gives_every_setting_a_meaning():
    text = settings_reference.reference()
    assert [line for line in text.splitlines() if settings_reference.NO_MEANING in line] == []
    written = settings_reference.PAGE.read_text(encoding="utf-8")
    assert written == text, "run `python scripts/settings_reference.py`"


def test_the_settings_page_has_every_setting_of_params_yaml():
    page = settings_reference.PAGE.read_text(encoding="utf-8")
    keys = settings_reference.values(ROOT / "params.yaml")
    given = [key for key in keys if not (key.startswith("watch.") or key.endswith(".kind"))]
    assert [key for key in given if f"`{key}`" not in page] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


def test_the_table_of_commands_has_every_command_with_its_options():
    page = (ROOT / "docs/running.md").read_text(encoding="utf-8")
    rows = {match[1]: match[0] for match in re.finditer(r"^\| \[`diagtree (\w+).*", page, re.M)}
    commands = typer.main.get_command(app).commands
    assert rows.keys() == {name for name, command in commands.items() if not command.hidden}
    for name, row in rows.items():
        options = {one for parameter in commands[name].params for one in parameter.opts}
        assert [one for one in options if one.startswith("--") and one not in row] == []
