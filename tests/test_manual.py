"""What the manual points to exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_tests_that_the_pages_name_exist():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", prose_of(page))}
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", source, re.M))
