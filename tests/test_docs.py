"""The manual's links lead somewhere, and it lists every command."""

import re
from pathlib import Path

import pytest

from gptcourse.cli import COMMANDS

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / name for name in ("README.md", "CHANGELOG.md", "data/README.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(CHECKOUT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_each_link_leads_to_a_file_and_a_heading_that_exist(page):
    without_code = re.sub(r"`.*?`", "", prose(page))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", without_code):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_reference_lists_every_command():
    listed = re.findall(
        r"^\| `gptcourse (\w+)", prose(CHECKOUT / "docs/reference.md"), re.MULTILINE
    )
    assert set(listed) == set(COMMANDS)
