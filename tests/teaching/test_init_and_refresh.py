import subprocess

import nbformat
import pytest

from gptcourse.catalog import exercises
from gptcourse.cli import main
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.layout import course_files
from gptcourse.teaching.notebooks import exercise_cells, read

OLD_STUB = "def build_vocab(text):\n    raise NotImplementedError  # your code here"


def first_exercise(path, source=None):
    """The source of build_vocab's cell, after setting it if one is given."""
    notebook = read(path)
    cell = next(cell for cell, each in exercise_cells(notebook) if each.name == "build_vocab")
    if source is not None:
        cell.source = source
        nbformat.write(notebook, path)
    return cell.source


def commit():
    for command in ("init -q", "add notebooks", "-c user.name=t -c user.email=t commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)


@pytest.fixture
def lesson(course):
    return course / "notebooks" / "01_tokenizer.ipynb"


def test_init_restores_what_is_missing_and_overwrites_nothing(course, lesson, capsys):
    first_exercise(lesson, "# mine")
    (course / "README.md").unlink()
    assert main(["init", str(course)]) == 0
    assert first_exercise(lesson) == "# mine"
    assert (course / "README.md").is_file()
    assert "Wrote 1 of" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["init", "worked", "class"])
def test_a_file_in_place_of_the_folder_is_an_error(command, tmp_path, capsys):
    (tmp_path / "taken").write_text("mine")
    assert main([command, str(tmp_path / "taken")]) == 1
    assert (tmp_path / "taken").read_text() == "mine"
    assert "taken" in capsys.readouterr().err


def test_a_fresh_copy_holds_nothing_of_a_learners(course, lesson):
    fresh = course_files(course)
    first_exercise(lesson, "# my answer")
    notebook = read(lesson)
    code = next(cell for cell in notebook.cells if cell.cell_type == "code")
    code.outputs = [nbformat.v4.new_output("stream", text="my diary")]
    for name in (lesson.name, "Untitled.ipynb", "01_tokenizer-Copy1.ipynb"):
        nbformat.write(notebook, lesson.with_name(name))
    (course / "data").mkdir(exist_ok=True)
    (course / "data" / "input.txt").write_text("my diary")
    assert course_files(course) == fresh


def test_a_damaged_notebook_is_named(lesson, tmp_path, capsys):
    lesson.write_text("<<<<<<< HEAD")
    assert main(["worked", str(tmp_path / "worked")]) == 1
    assert lesson.name in capsys.readouterr().err


def test_refresh_changes_nothing_that_is_up_to_date(course):
    paths = [course / "notebooks" / name for name in lesson_names(course)]
    before = [path.read_bytes() for path in paths]
    assert main(["refresh"]) == 0
    assert [path.read_bytes() for path in paths] == before


def test_refresh_refuses_solutions_that_are_not_the_installed_ones(course, capsys):
    (course / "solutions").mkdir()
    (course / "solutions" / "__init__.py").touch()
    assert main(["refresh"]) == 1
    assert "pip install -e" in capsys.readouterr().err


@pytest.mark.parametrize("source", [OLD_STUB, ""])
def test_refresh_replaces_an_old_stub_or_an_empty_cell(lesson, source):
    first_exercise(lesson, source)
    commit()
    assert main(["refresh"]) == 0
    assert first_exercise(lesson) == exercises()["build_vocab"].stub


@pytest.mark.parametrize(
    ("committed", "now"),
    [
        (OLD_STUB, OLD_STUB + "\n    # my note"),
        (exercises()["build_vocab"].answer, exercises()["build_vocab"].answer),
        (None, "def build_vocab(text): ..."),
    ],
    ids=["a note beside the gap", "a committed answer", "no repository"],
)
def test_refresh_refuses_an_edited_cell(lesson, committed, now, capsys):
    if committed:
        first_exercise(lesson, committed)
        commit()
    first_exercise(lesson, now)
    assert main(["refresh"]) == 1
    assert first_exercise(lesson) == now
    assert "build_vocab in 01_tokenizer.ipynb" in capsys.readouterr().err
