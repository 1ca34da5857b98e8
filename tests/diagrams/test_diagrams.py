import json
import re
from xml.etree import ElementTree

import pytest

from gptcourse.diagrams.__main__ import FOLDER, every_diagram
from gptcourse.diagrams.kit import Canvas
from gptcourse.diagrams.legibility import problems
from gptcourse.syllabus import lesson_names

NOTEBOOKS = FOLDER.parent
DIAGRAMS = every_diagram()


def images(lesson):
    """The alt text and file of each."""
    path = NOTEBOOKS / lesson
    cells = json.loads(path.read_bytes())["cells"]
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    found = re.findall(r"!\[(.*?)\]\((\S+?\.svg)\)", prose, re.DOTALL)
    return [(alt, (path.parent / address).resolve()) for alt, address in found]


@pytest.mark.parametrize("name", DIAGRAMS)
def test_the_committed_picture_is_its_source_and_is_legible(name):
    assert (FOLDER / name).read_text("utf-8") == DIAGRAMS[name].svg()
    assert list(problems(DIAGRAMS[name])) == []


def test_the_lessons_show_every_diagram_and_describe_it():
    shown = [image for lesson in lesson_names(NOTEBOOKS.parent) for image in images(lesson)]
    assert {path for _, path in shown} == {FOLDER / name for name in DIAGRAMS}
    assert {path.name for path in FOLDER.glob("*.svg")} == set(DIAGRAMS)
    assert [path.name for alt, path in shown if len(alt.split()) < 6] == []


@pytest.mark.parametrize("stage", range(1, 8))
def test_a_notebook_opens_on_the_map_and_has_two_more(stage):
    (lesson,) = NOTEBOOKS.glob(f"0{stage}_*.ipynb")
    first, *others = (path.name for _, path in images(lesson))
    assert first == f"map-{stage}.svg"
    assert len(others) >= 2


def test_illegible_text_is_found():
    c = Canvas(200, "Title")
    c.box(10, 50, 40, 20, "far too long for it")
    c.text(300, 100, "crossed")
    c.line((250, 60), (350, 140))
    c.text(500, 100, "one")
    c.text(505, 104, "two")
    c.text(500, 150, "tiny", size=8)
    assert [problem.split("'")[1] for problem in problems(c)] == [
        "far too long for it",
        "crossed",
        "tiny",
        "one",
    ]


def test_text_stays_text():
    c = Canvas(100, "<script> & `</svg>`")
    assert "<script> & </svg>" in ["".join(e.itertext()) for e in ElementTree.fromstring(c.svg())]
