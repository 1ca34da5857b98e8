"""What `gptcourse class` tells an instructor about lessons that they have edited."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from gptcourse.cli import main
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.classroom import grade_id
from gptcourse.teaching.notebooks import exercise_cells, read

CELLS = {
    "imports": ("from helpers import check", {"tags": ["setup"]}),
    "judge": (
        "from gptcourse.checks import checks, require\n"
        '@checks("double", "a", "b", "c")\n'
        "def check_double(double):\n"
        '    require(double(2) == 4, "wrong", "2 is not doubled.")',
        {"tags": ["setup"]},
    ),
    "answer": (
        "def double(x):\n    # BEGIN SOLUTION\n    return 2 * x\n    # END SOLUTION",
        {"exercise": "double"},
    ),
    "check": ("check(double)", {"check": "double"}),
}


@pytest.fixture
def add_lesson(course):
    for name in lesson_names(course)[1:]:
        (course / "notebooks" / name).unlink()

    def add_lesson(cells, name="08_Word-pairs.ipynb"):
        code = [new_code_cell(source, metadata=metadata) for source, metadata in cells.values()]
        nbformat.write(new_notebook(cells=code), course / "notebooks" / name)

    return add_lesson


@pytest.mark.parametrize(
    ("cell", "source", "metadata", "message"),
    [
        ("answer", CELLS["answer"][0].replace("double", "twice"), {}, "that no @checks"),
        ("answer", CELLS["answer"][0] + "\ncheck(double)", {"check": "double"}, "move its check"),
        ("check", "pass", {}, "needs a cell that says check(double)"),
        ("check", "check(triple)", None, "must call check(double)"),
        ("imports", "check(double)", {"check": "double"}, "and 2 have"),
        ("imports", None, {}, "name 'check' is not defined"),
        ("answer", CELLS["answer"][0].replace("2 *", "3 *"), None, "2 is not doubled"),
    ],
)
def test_an_exercise_that_could_earn_no_marks_is_refused(
    add_lesson, course, capsys, cell, source, metadata, message
):
    edited = (source or CELLS[cell][0], CELLS[cell][1] if metadata is None else metadata)
    add_lesson(CELLS | {cell: edited})
    assert main(["class", "class"]) == 1
    error = capsys.readouterr().err
    assert "08_Word-pairs.ipynb" in error and message in error and error.count("\n") == 1
    assert not (course / "class").exists()


def test_an_exercise_needs_no_metadata_and_may_use_nbgraders_markers(add_lesson, course):
    plain = {role: (source.replace("# ", "### "), {}) for role, (source, _) in CELLS.items()}
    add_lesson(plain | {"imports": CELLS["imports"]})
    assert main(["class", "class"]) == 0
    cells = read(course / "class/source/08_Word-pairs/08_Word-pairs.ipynb").cells
    assert [grade_id(cell) for cell in cells[-2:]] == ["answer-double", "double"]
    assert grade_id(cells[-3]).startswith("setup-")


def test_a_text_goes_with_the_assignments_that_read_one(add_lesson, course, capsys):
    (course / "my book.md").write_bytes(("Déjà vu, once more.\r\n" * 50).encode("utf-16"))
    add_lesson({"choice": ('use_text("../my book.md")\ntext = load_text()', {})})
    add_lesson({}, "09_no_text.ipynb")
    assert main(["class", "class"]) == 1
    assert "--text FILE" in capsys.readouterr().err
    assert main(["class", "class", "--text", "my book.md"]) == 0
    copies = sorted(course.glob("class/source/*/my book.txt"))
    assert [copy.parent.name for copy in copies] == ["01_tokenizer", "08_Word-pairs"]
    for copy in copies:
        assert copy.read_bytes() == "Déjà vu, once more.\n".encode() * 50
        code = "\n".join(c.source for c in read(next(copy.parent.glob("*.ipynb"))).cells)
        assert re.findall(r"(?m)^use_text\((.*?)\)", code) == ["'my book.txt'"]
        assert code.index("use_text('my") < code.index("text = load_text()")


def test_an_assignment_that_lags_behind_its_lesson_is_named(add_lesson, capsys):
    for source in ("print(1)", "print(2)"):
        add_lesson({"only": (source, {})})
        assert main(["class", "class"]) == 0
    assert capsys.readouterr().out.count("differ from your lessons: 08_Word-pairs.") == 1


@pytest.mark.parametrize("command", ["class", "worked"])
def test_whatever_is_not_used_is_named(add_lesson, course, capsys, command):
    for name in ("08_Word-pairs.ipynb", "extras/Word-pairs.ipynb", "week 9.ipynb"):
        add_lesson({}, name)
    path = course / "notebooks" / "01_tokenizer.ipynb"
    notebook = read(path)
    next(exercise_cells(notebook))[0].source += "\n# Ask me if you are stuck."
    nbformat.write(notebook, path)
    assert main([command, "out"]) == 0
    assert len(list(course.glob("out/**/*Word-pairs.ipynb"))) == 2
    said = capsys.readouterr().out
    assert "Left out week 9.ipynb." in said and "edits to the cells of build_vocab were" in said


def test_untouched_lessons_get_no_remark(course, capsys):
    assert main(["worked", "out"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1
