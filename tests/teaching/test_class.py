"""One class, taken through real nbgrader, on a lesson edited as docs/teaching.md describes."""

import csv
import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import chdir
from copy import deepcopy
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from gptcourse.catalog import exercises
from gptcourse.cli import main
from gptcourse.teaching.notebooks import exercise_cells, read

pytest.importorskip("nbgrader")

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "teaching.md"
STAGE = "01_tokenizer"
POINTS = {"build_vocab": 1, "CharTokenizer": 3, "neighbour_counts": 1}
UNSORTED = "def build_vocab(text):\n    return sorted(set(text), reverse=True)"
WRAPPING = """def neighbour_counts(text):
    return dict.fromkeys(zip(text, text[1:] + text[0]), 1)"""
ENDLESS = "def build_vocab(text):\n    import time\n    while True:\n        time.sleep(0.1)"
PARTLY = "=1+1 & Zoë"


def nbgrader(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if "GPTCOURSE" not in name}
    # As if the environment were activated: nbgrader looks for `alembic` on the path.
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "nbgrader", *arguments]
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    return finished.returncode, finished.stderr.decode(errors="replace")


def follow_the_guide(lesson):
    """Adds the guide's three cells, and returns the answers by exercise."""
    blocks = re.findall(r"   ```python\n(.*?)\n   ```", GUIDE.read_text(encoding="utf-8"), re.S)
    roles = [{"tags": ["setup"]}, {"exercise": "neighbour_counts"}, {"check": "neighbour_counts"}]
    notebook = read(lesson)
    notebook.cells.append(new_markdown_cell("A sentence of my own."))
    notebook.cells.append(new_code_cell("open('demonstration ran', 'w').close()"))
    for block, role in zip(blocks, roles, strict=True):
        notebook.cells.append(new_code_cell(textwrap.dedent(block), metadata=role))
    nbformat.write(notebook, lesson)
    return {exercise.name: exercise.answer for _, exercise in exercise_cells(notebook)}


def cell_of(notebook, role, name):
    return next(cell for cell in notebook.cells if cell.metadata.get(role) == name)


def submissions(released, answers):
    def answered(**sources):
        notebook = deepcopy(released)
        for name, source in sources.items():
            cell_of(notebook, "exercise", name).source = source
        return notebook

    edited = answered()
    cell_of(edited, "check", "build_vocab").source = "pass"
    cell_of(edited, "check", "CharTokenizer").metadata.tags = ["skip-execution"]
    edited.cells.remove(cell_of(edited, "check", "neighbour_counts"))
    copied = answered(**answers)
    for role in ("exercise", "check"):
        copied.cells.append(deepcopy(cell_of(copied, role, "build_vocab")))
        copied.cells[-1].id = f"copy-of-{role}"
    untouched = answered()
    untouched.cells.append(new_code_cell("solution(build_vocab)\nhint(neighbour_counts)"))
    return {
        "worked": answered(**answers),
        "untouched": untouched,
        PARTLY: answered(**answers | {"build_vocab": UNSORTED, "neighbour_counts": WRAPPING}),
        "imported": answered(
            build_vocab="from solutions.tokenizer import build_vocab",
            CharTokenizer="from solutions.tokenizer import CharTokenizer",
        ),
        "edited": edited,
        "copied": copied,
        "endless": answered(**answers | {"build_vocab": ENDLESS}),
        "damaged": answered(),
    }


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    course = tmp_path_factory.mktemp("teaching") / "my course"
    folder = course / "my class é"
    assert main(["init", str(course)]) == 0
    answers = follow_the_guide(course / "notebooks" / f"{STAGE}.ipynb")
    with chdir(course):
        assert main(["class", folder.name]) == 0
    status, log = nbgrader(folder, "generate_assignment", "*")
    assert status == 0, log

    released = read(folder / "release" / STAGE / f"{STAGE}.ipynb")
    for student, notebook in submissions(released, answers).items():
        (folder / "submitted" / student / STAGE).mkdir(parents=True)
        nbformat.write(notebook, folder / "submitted" / student / STAGE / f"{STAGE}.ipynb")
    (folder / "submitted/damaged" / STAGE / f"{STAGE}.ipynb").write_text("half an upl")
    (folder / "submitted/untouched" / STAGE / "helpers.py").write_text("check = print")

    _, log = nbgrader(folder, "autograde", STAGE)
    assert re.findall(r"error processing assignment '.*' for student '(.*)'", log) == ["damaged"]
    for command in (["generate_feedback", STAGE], ["export"]):
        status, log = nbgrader(folder, *command)
        assert status == 0, log
    assert main(["report", str(folder)]) == 0
    return folder


def table(path, encoding="utf-8-sig"):
    return list(csv.DictReader(path.read_text(encoding=encoding).splitlines()))


def feedback(folder, student):
    return (folder / "feedback" / student / STAGE / f"{STAGE}.html").read_text(encoding="utf-8")


def test_marks(graded):
    rows = [row for row in table(graded / "grades.csv", "locale") if row["assignment"] == STAGE]
    full = sum(POINTS.values())
    assert {row["student_id"]: float(row["score"]) for row in rows} == {
        "worked": full,
        "copied": full,
        "endless": full - POINTS["build_vocab"],
        PARTLY: POINTS["CharTokenizer"],
        "untouched": 0,
        "imported": 0,
        "edited": 0,
        "damaged": 0,
    }
    assert {float(row["max_score"]) for row in rows} == {full}


def test_feedback_names_the_mistake(graded):
    assert "[T-unsorted]" in feedback(graded, PARTLY)
    assert "[pairs-wrap]" in feedback(graded, PARTLY)


def test_an_assignment_gives_hints_but_no_solution(graded):
    assert "Solutions are off" in feedback(graded, "untouched")
    assert "Hint 1 of 3 for neighbour_counts" in feedback(graded, "untouched")
    released = read(graded / "release" / STAGE / f"{STAGE}.ipynb")
    setup = next(cell.source for cell in released.cells if cell.cell_type == "code")
    script = f"{setup}\nsolution('build_vocab')"  # as a student runs it, outside grading
    shown = subprocess.run([sys.executable, "-"], input=script.encode(), capture_output=True)
    assert b"Solutions are off" in shown.stdout


def test_released_notebooks_hold_stubs_and_no_answers(graded):
    found = set()
    for path in graded.glob("release/*/*.ipynb"):
        notebook = read(path)
        everything = "\n".join(cell.source for cell in notebook.cells)
        assert "BEGIN SOLUTION" not in everything
        for cell in notebook.cells:
            if exercise := exercises().get(cell.metadata.get("exercise")):
                found.add(exercise.name)
                assert cell.source == exercise.stub
                hidden = set(exercise.answer.splitlines()) - set(exercise.stub.splitlines())
                assert not all(line.strip() in everything for line in hidden), exercise.name
            elif "check" in cell.metadata:
                assert cell.metadata.editable is False
    assert found == set(exercises())


def test_students_get_the_edited_lesson_and_grading_skips_its_demonstrations(graded):
    released = (graded / "release" / STAGE / f"{STAGE}.ipynb").read_text(encoding="utf-8")
    assert "A sentence of my own." in released
    assert "demonstration ran" in released
    assert "Counter(zip" not in released
    assert not list(graded.rglob("demonstration ran"))
    assert not list(graded.parent.rglob("my_work"))


def test_the_report_counts_each_mistake(graded):
    rows = [row for row in table(graded / "report.csv") if row["exercise"] == "build_vocab"]
    assert {row["outcome"]: (row["count"], row["students"]) for row in rows} == {
        "passed": ("2", "copied, worked"),
        "not-attempted": ("2", "edited, untouched"),
        "T-unsorted": ("1", f"'{PARTLY}"),
        "not-own-work": ("1", "imported"),
        "timed out": ("1", "endless"),
        "not graded": ("1", "damaged"),
    }
    assert {(row["submitted"], row["pass_rate"]) for row in rows} == {("8", "0.250")}
    page = (graded / "report.html").read_text(encoding="utf-8")
    assert "<td>build_vocab<td>2 of 8<td>25%" in page
    assert "<td>1<td>neighbour_counts<td>pairs-wrap" in page
    assert "=1+1 &amp; Zoë" in page


def test_the_report_follows_a_mark_changed_by_hand(graded, tmp_path):
    from nbgrader.api import Gradebook

    folder = shutil.copytree(graded, tmp_path / "moved")
    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}", "gpt") as gradebook:
        gradebook.find_grade("build_vocab", STAGE, STAGE, "endless").manual_score = 1
        gradebook.db.commit()
    assert main(["report", str(folder)]) == 0
    assert table(folder / "report.csv")[0]["students"] == "copied, endless, worked"


def test_a_report_needs_a_graded_class(course, capsys):
    assert main(["report", "."]) == 1
    assert "not an nbgrader course" in capsys.readouterr().err
    assert main(["class", "class"]) == 0
    assert main(["report", "class"]) == 1
    assert "nbgrader autograde" in capsys.readouterr().err
    assert not (course / "class" / "gradebook.db").exists()
