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
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from gptcourse.catalog import exercises
from gptcourse.cli import main
from gptcourse.settings import grading
from gptcourse.syllabus import lesson_names
from gptcourse.teaching import lab
from gptcourse.teaching.classroom import mark
from gptcourse.teaching.notebooks import exercise_cells, label_own_exercises, read, tags
from gptcourse.text import embedded_text

pytest.importorskip("nbgrader")

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "teaching.md"
STAGE, ATTENTION = "01_tokenizer", "03_single_head"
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
    """Adds the guide's three cells and an ordinary nbgrader test, and returns the answers."""
    blocks = re.findall(r"   ```python\n(.*?)\n   ```", GUIDE.read_text(encoding="utf-8"), re.S)
    notebook = read(lesson)
    notebook.cells.append(new_markdown_cell("A sentence of my own."))
    notebook.cells.append(new_code_cell("open('demonstration ran', 'w').close()"))
    notebook.cells += [new_code_cell(textwrap.dedent(block)) for block in blocks]
    ordinary = new_code_cell("assert CharTokenizer('ab').vocab_size == 2", metadata={"my": "test"})
    notebook.cells.append(mark(ordinary, "ordinary", grade=True, locked=True, points=0))
    nbformat.write(notebook, lesson)
    label_own_exercises(notebook)
    return {exercise.name: exercise.answer for _, exercise in exercise_cells(notebook)}


def cell_of(notebook, role, name):
    return next(cell for cell in notebook.cells if cell.metadata.get(role) == name)


def submissions(assignment, answers):
    def answered(**sources):
        notebook = deepcopy(assignment)
        for name, source in sources.items():
            cell_of(notebook, "exercise", name).source = source
        return notebook

    edited = answered()
    cell_of(edited, "check", "build_vocab").source = "pass"
    cell_of(edited, "check", "CharTokenizer").metadata.tags = ["skip-execution"]
    cell_of(edited, "my", "test").metadata.tags = ["skip-execution"]
    edited.cells.remove(cell_of(edited, "check", "neighbour_counts"))
    copied = answered(**answers)
    for role in ("exercise", "check"):
        copied.cells.append(deepcopy(cell_of(copied, role, "build_vocab")))
    for cell in copied.cells:  # as Colab saves a notebook
        del cell["id"]
    copied.nbformat_minor = 0
    untouched = answered()
    return {
        "worked": answered(**answers),
        "untouched": untouched,
        PARTLY: answered(**answers | {"build_vocab": UNSORTED, "neighbour_counts": WRAPPING}),
        "imported": answered(
            build_vocab="from solutions.tokenizer import build_vocab",
            CharTokenizer="from solutions.tokenizer import CharTokenizer",
            neighbour_counts="def neighbour_counts(text)\n    return {}",
        ),
        "edited": edited,
        "copied": copied,
        "endless": answered(**answers | {"build_vocab": ENDLESS}),
        "damaged": answered(),
    }


def submit(folder, student, notebook, stage=STAGE):
    (folder / "submitted" / student / stage).mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, folder / "submitted" / student / stage / f"{stage}.ipynb")


def succeed(folder, *arguments):
    status, log = nbgrader(folder, *arguments)
    assert status == 0, log


def released(folder, stage=STAGE):
    return read(folder / "release" / stage / f"{stage}.ipynb")


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    """The class's folder with every assignment released, and notebook 1's answers."""
    course = tmp_path_factory.mktemp("teaching") / "my course"
    folder = course / "my class é"
    assert main(["init", str(course)]) == 0
    answers = follow_the_guide(course / "notebooks" / f"{STAGE}.ipynb")
    with chdir(course):
        assert main(["class", folder.name]) == 0
    succeed(folder, "generate_assignment", "*")
    return folder, answers


@pytest.fixture(scope="module")
def graded(classroom):
    folder, answers = classroom
    for student, notebook in submissions(released(folder), answers).items():
        submit(folder, student, notebook)
    (folder / "submitted/damaged" / STAGE / f"{STAGE}.ipynb").write_text("half an upl")
    (folder / "submitted/untouched" / STAGE / "helpers.py").write_text("check = print")

    assert main(["grade", str(folder)]) == 0
    log = (folder / "grading.log").read_text(encoding="utf-8")
    assert re.findall(r"error processing assignment '.*' for student '(.*)'", log) == ["damaged"]
    return folder


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def feedback(folder, student):
    return (folder / "feedback" / student / STAGE / f"{STAGE}.html").read_text(encoding="utf-8")


def test_marks(graded):
    rows = [row for row in table(graded / "grades.csv") if row["assignment"] == STAGE]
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


def test_feedback_names_each_exercise(graded):
    page = feedback(graded, PARTLY)
    assert "Test cell" not in page and ">CharTokenizer</a> (Score: 3.0 / 3.0)" in page


def test_feedback_opens_on_the_answers_and_has_them_once(graded):
    answers, _ = feedback(graded, PARTLY).split(">The notebook as handed in<")
    assert answers.count(">The graded answers<") == 1 and "withhold_solutions" not in answers


def test_an_assignment_says_how_to_hand_in_and_links_to_no_other_lesson(graded):
    cells = released(graded).cells
    assert "save the notebook with its outputs" in cells[0].source
    assert not any(".ipynb)" in cell.source for cell in cells)


def test_assignments_and_feedback_hold_their_diagrams_in_the_form_that_colab_shows(graded):
    for name in lesson_names(graded.parent):
        lesson = (graded.parent / "notebooks" / name).read_text(encoding="utf-8")
        words = "".join(cell.source for cell in released(graded, Path(name).stem).cells)
        assert words.count('width="700" src="data:image/png;base64,iVBOR') == lesson.count(".svg)")
    assert feedback(graded, "worked").count('src="data:image/png;base64,iVBOR') >= 1


def test_an_assignment_gives_hints_but_no_solution(graded):
    setups = "\n".join(cell.source for cell in released(graded).cells if "setup" in tags(cell))
    script = f"{setups}\nsolution('build_vocab')\nhint('neighbour_counts')"
    (graded / "student.py").write_text(script, encoding="utf-8")
    shown = subprocess.run([sys.executable, graded / "student.py"], capture_output=True).stdout
    assert b"Solutions are off" in shown and b"Hint 1 of 3 for neighbour_counts" in shown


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
    lesson = (graded / "release" / STAGE / f"{STAGE}.ipynb").read_text(encoding="utf-8")
    assert "A sentence of my own." in lesson
    assert "demonstration ran" in lesson
    assert "Counter(zip" not in lesson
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


def test_the_report_explains_mistakes_and_keeps_unreadable_files_apart(graded):
    page = (graded / "report.html").read_text(encoding="utf-8")
    summary, mistakes = page.split("What to teach again")
    assert f"damaged/{STAGE}/{STAGE}.ipynb<td>It is not a notebook" in summary
    assert "damaged" not in mistakes and "<td>endless<td>4 of 5" in mistakes
    assert "<td>pairs-wrap<td>the text&#x27;s end is paired with its start.<td>" in mistakes
    assert "<td>neighbour_counts<td>SyntaxError<td>expected" in mistakes
    assert "NameError" not in page and "diagnoses.md" not in page


def test_the_report_follows_marks_by_hand_exercises_worth_nothing_and_misnamed_files(
    graded, tmp_path
):
    from nbgrader.api import Gradebook

    folder = shutil.copytree(graded, tmp_path / "moved")
    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}", "gpt") as gradebook:
        gradebook.find_grade("build_vocab", STAGE, STAGE, "endless").manual_score = 1
        gradebook.find_grade_cell("CharTokenizer", STAGE, STAGE).max_score = 0
        gradebook.db.commit()
    (folder / "submitted" / "misnamed" / STAGE).mkdir(parents=True)
    assert main(["report", str(folder)]) == 0
    rows = {(row["exercise"], row["outcome"]): row for row in table(folder / "report.csv")}
    assert rows["build_vocab", "passed"]["students"] == "copied, endless, worked"
    assert rows["CharTokenizer", "passed"]["students"] == f"'{PARTLY}, copied, endless, worked"
    assert rows["ordinary", "NotImplementedError"]["students"] == "edited, untouched"
    assert rows["build_vocab", "not graded"]["students"] == "damaged, misnamed"


def test_a_resubmission_gets_new_marks_and_feedback(graded, tmp_path):
    folder = shutil.copytree(graded, tmp_path / "moved")
    submit(folder, "untouched", read(folder / "submitted/worked" / STAGE / f"{STAGE}.ipynb"))
    for command in ("autograde", "generate_feedback"):
        succeed(folder, command, STAGE, "--student", "untouched")
    assert "(Score: 5.0 / 5.0)" in feedback(folder, "untouched")


def test_grade_takes_files_as_they_arrive_and_redoes_only_what_changed(graded, tmp_path, capsys):
    folder = shutil.copytree(graded, tmp_path / "moved")
    submitted, file = folder / "submitted", f"{STAGE}.ipynb"
    worked = (submitted / "worked" / STAGE / file).read_bytes()
    arrived = {
        f"untouched/{STAGE}/{STAGE}-Copy1.ipynb": worked,
        f"Kovács, Éva_{STAGE} (1).ipynb": worked,
        f"imported/{STAGE}/{file}": worked,
        f"worked/{STAGE} (1).ipynb": (folder / "release" / STAGE / file).read_bytes(),
        "printer/homework.pdf": b"%PDF",
        file: worked,
    }
    for name, content in arrived.items():
        (submitted / name).parent.mkdir(exist_ok=True)
        (submitted / name).write_bytes(content)

    def contents():
        return sorted(path.read_bytes() for path in submitted.rglob("*") if path.is_file())

    before = contents()
    assert main(["report", str(folder)]) == 0
    said = capsys.readouterr().out
    assert all(f"Not graded: {name}." in said for name in arrived)
    assert f"imported/{STAGE}/{file}. It has changed since" in said

    assert main(["grade", str(folder)]) == 0
    said = capsys.readouterr().out
    assert f"Grading 3 of {STAGE}" in said and contents() == before
    assert re.findall(r"Not graded: (.*?\.(?:ipynb|pdf))", said) == [
        file,
        f"damaged/{STAGE}/{file}",
        "printer/homework.pdf",
        f"untouched/{STAGE}/{STAGE} (set aside 1).ipynb",
        f"worked/{STAGE} (1).ipynb",
    ]
    for student in ("untouched", "Kovács, Éva", "imported", "worked"):
        assert "(Score: 5.0 / 5.0)" in feedback(folder, student)
    assert "Autograding" in (log := (folder / "grading.log").read_text(encoding="utf-8"))
    assert not re.search("Autograding .*endless", log)

    assert main(["grade", str(folder)]) == 0
    assert not re.search("Grading|Took", capsys.readouterr().out)


def test_grade_again_redoes_a_hand_in_that_has_not_changed(graded, tmp_path, capsys):
    folder = shutil.copytree(graded, tmp_path / "moved")
    for student in (folder / "submitted").iterdir():
        if student.name != "worked":
            shutil.rmtree(student)
    assert main(["grade", str(folder)]) == 0
    assert "Grading" not in capsys.readouterr().out

    assert main(["grade", str(folder), "--again"]) == 0
    assert f"Grading 1 of {STAGE}" in capsys.readouterr().out
    assert re.search("Autograding .*worked", (folder / "grading.log").read_text(encoding="utf-8"))
    assert "(Score: 5.0 / 5.0)" in feedback(folder, "worked")


def test_validate_agrees_with_the_grader(classroom, tmp_path, monkeypatch):
    from nbgrader.server_extensions.validate_assignment import handlers

    monkeypatch.setattr(handlers, "Validator", handlers.Validator)
    lab._load_jupyter_server_extension(None)
    folder, answers = classroom
    notebook = submissions(released(folder), answers | {"neighbour_counts": WRAPPING})["copied"]
    for cell in notebook.cells:
        if cell.metadata.get("exercise") == "build_vocab":
            cell.source = "def build_vocab(text):\n    return arrange(set(text))"
    notebook.cells.remove(cell_of(notebook, "my", "test"))
    notebook.cells[-2].source += "\n\narrange = sorted"  # below the first check, in a copied cell
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    [failed] = handlers.Validator().validate(str(tmp_path / "mine.ipynb"))["failed"]
    assert "[pairs-wrap]" in failed["raw_error"]

    twins = [mark(new_code_cell("pass"), "twin", grade=True, points=1) for _ in range(2)]
    nbformat.write(new_notebook(cells=twins), tmp_path / "another course.ipynb")
    with pytest.raises(Exception, match="metadata may be corrupted"):
        handlers.Validator().validate(str(tmp_path / "another course.ipynb"))
    assert not grading()


def test_a_report_needs_a_graded_class(course, capsys):
    assert main(["report", "."]) == 1
    assert "not an nbgrader course" in capsys.readouterr().err
    assert main(["class", "class"]) == 0
    assert main(["report", "class"]) == 1
    assert main(["grade", "class"]) == 1
    assert capsys.readouterr().err.count("nbgrader generate_assignment") == 2
    assert not (course / "class" / "gradebook.db").exists()


def with_habits(notebook):
    """Six right answers, none of which would pass from its own cell alone."""
    answers = {exercise.name: exercise.answer for _, exercise in exercise_cells(notebook)}
    demonstration = next(cell for cell in notebook.cells if "skip-execution" in tags(cell))
    demonstration.source += "\n%xmode Plain\nfrom math import sqrt\nshown = torch.ones(2)"
    for name, source in {
        "average_past": f"print(shown.shape)\n{answers['average_past']}",
        "causal_softmax": answers["causal_softmax"],
        "attention_scores": "def attention_scores(q, k):\n    return q @ k.mT / sqrt(q.shape[-1])",
        "causal_weights": "def causal_weights(q, k):\n"
        "    return my.causal_softmax(my.attention_scores(q, k))",
    }.items():
        cell_of(notebook, "exercise", name).source = source
    notebook.cells.remove(cell_of(notebook, "check", "Head"))
    for name in ("average_weights", "Head"):
        notebook.cells.append(new_code_cell(f"{answers[name]}\n\ncheck({name})"))
    notebook.cells.append(new_code_cell("def causal_softmax(scores):\n    return 'an experiment'"))
    return notebook


def with_worse_habits(notebook):
    """Answers that work in this kernel, for reasons that the grader can't see."""
    for name, source in {
        "average_past": "def average_past(x):\n    return x.cumsum(1) / counts(x)",
        "average_weights": "from solutions.attention import average_weights",
        "causal_softmax": f"import chardet\n{exercises()['causal_softmax'].answer}".replace(
            "    return", "    chardet.detect\n    return"
        ),
        "attention_scores": "exec('def attention_scores(q, k): return q @ k.mT / k.size(-1)**.5')",
        "causal_weights": exercises()["causal_weights"].answer,
    }.items():
        cell_of(notebook, "exercise", name).source = source
    helper = "def counts(x):\n    return torch.ones_like(x).cumsum(1)"
    notebook.cells.insert(0, new_code_cell(helper))
    return notebook


def run_as_lab_would(notebook, folder):
    """Runs every cell, whatever its tags, and returns the exercises that got a tick."""
    client = NotebookClient(notebook, allow_errors=True, skip_cells_with_tag="no such tag")
    client.execute(cwd=str(folder))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return set(re.findall(r"✓ (\w+) is right", "".join(each.get("text", "") for each in outputs)))


def test_ticks_in_the_notebook_are_marks_from_the_grader(classroom, tmp_path, monkeypatch):
    from nbgrader.api import Gradebook

    folder = shutil.copytree(classroom[0], tmp_path / "class")
    (tmp_path / "text.txt").write_text(embedded_text()[:20_000], encoding="utf-8")
    monkeypatch.setenv("GPTCOURSE_TEXT", str(tmp_path / "text.txt"))
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    lesson = released(folder, ATTENTION)
    del lesson.cells[lesson.cells.index(cell_of(lesson, "check", "Head")) + 1 :]  # the training
    notebooks = {"habits": with_habits(deepcopy(lesson)), "worse": with_worse_habits(lesson)}
    notebooks["cleared"] = deepcopy(notebooks["habits"])
    ticks = {name: run_as_lab_would(notebooks[name], tmp_path) for name in ("habits", "worse")}
    assert len(ticks["habits"]) == 6 and ticks["worse"] == {"average_past", "causal_weights"}
    for name, why in [("causal_softmax", "imports chardet"), ("attention_scores", "handed in")]:
        assert why in cell_of(notebooks["worse"], "check", name).outputs[-1].evalue

    del notebooks["worse"].cells[0]  # tidied away after it had run
    cell_of(notebooks["worse"], "exercise", "causal_weights").source += " / 0"
    for student, notebook in notebooks.items():
        submit(folder, student, notebook, ATTENTION)
    succeed(folder, "autograde", ATTENTION)
    with Gradebook(f"sqlite:///{folder / 'gradebook.db'}", "gpt") as gradebook:
        marks = {
            each.student.id: {grade.name for grade in each.grades if grade.score == grade.max_score}
            for each in gradebook.find_notebook(ATTENTION, ATTENTION).submissions
        }
    assert marks == ticks | {"cleared": ticks["habits"]}
