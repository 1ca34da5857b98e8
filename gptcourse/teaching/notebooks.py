"""Filling in the lessons' exercise cells, and writing the notebooks out."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from gptcourse.catalog import GAP, Exercise, exercises
from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.settings import course_folder
from gptcourse.syllabus import LESSON, lesson_names, notebook_names, shipped_course

GAP_LINE = "raise NotImplementedError  # your code here"
OWN_CHECK = re.compile(r"""^@checks\(\s*["'](\w+)""", re.MULTILINE)
NBGRADER_MARKER = re.compile(r"^( *)#+ *((?:BEGIN|END) SOLUTION) *$", re.MULTILINE)


def current_course() -> Path:
    """The course around the working directory, with its edits, or else the shipped one."""
    return course_folder() if lesson_names(course_folder()) else shipped_course()


def left_out(course: Path) -> Iterator[str]:
    """A line for each of the two kinds of work in `course` that `lessons` does not use."""
    if others := [name for name in notebook_names(course) if not LESSON.fullmatch(name)]:
        yield (
            f"Left out {', '.join(others)}. A lesson's name is like 08_word_pairs.ipynb or "
            "extras/word_pairs.ipynb, with no spaces."
        )
    if edited := [
        exercise.name
        for name in lesson_names(course)
        for cell, exercise in exercise_cells(read(course / "notebooks" / name))
        if cell.source.strip() not in (exercise.stub, exercise.answer, exercise.marked.strip())
    ]:
        yield (
            f"Your edits to the cells of {', '.join(edited)} were not used: the course's exercises "
            "come from solutions/. Change them there, or put your words in a text cell."
        )


def read(path: Path) -> NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise CourseError(f"{path} is not a notebook that Jupyter can open.") from error


def as_text(notebook: NotebookNode) -> str:
    return nbformat.writes(notebook) + "\n"


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def exercise_cells(notebook: NotebookNode) -> Iterator[tuple[NotebookNode, Exercise]]:
    """An instructor's own exercise is not in `solutions/`: its cell holds the marked answer."""
    for cell in notebook.cells:
        name = cell.metadata.get("exercise")
        if name in exercises():
            if GAP.search(cell.source) and cell.source.strip() != exercises()[name].marked:
                raise CourseError(
                    f"The course already has an exercise called {name!r}, and a cell marks another "
                    "answer to it. Rename yours, or change the course's own in solutions/."
                )
            yield cell, exercises()[name]
        elif name and GAP.search(cell.source):
            yield cell, Exercise(name, "__main__", cell.source)
        elif name:
            raise CourseError(
                f"The exercise {name!r} is not in solutions/, so its cell needs the answer, "
                "between the lines # BEGIN SOLUTION and # END SOLUTION."
            )


def label_own_exercises(notebook: NotebookNode) -> None:
    """Gives an instructor's check, answer and `check(...)` cells the metadata of their roles."""
    code = [c for c in notebook.cells if c.cell_type == "code" and "nbgrader" not in c.metadata]
    for cell in code:
        cell.source = NBGRADER_MARKER.sub(r"\1# \2", cell.source)
        for name in OWN_CHECK.findall(cell.source):
            cell.metadata.tags = sorted({*tags(cell), "setup"})
            for role, start in [("exercise", r"(def|class) +{}\b"), ("check", r"check\({}\)")]:
                found = [c for c in code if re.search(f"(?m)^{start.format(name)}", c.source)]
                if found and not any(c.metadata.get(role) == name for c in code):
                    marked = (c for c in found if "BEGIN SOLUTION" in c.source)
                    next(marked, found[0]).metadata[role] = name


def lessons(course: Path, fill: Callable[[Exercise], str]) -> dict[str, NotebookNode]:
    """The notebooks by name, with no outputs, and `fill(exercise)` in each exercise cell."""
    notebooks = {name: read(course / "notebooks" / name) for name in lesson_names(course)}
    for notebook in notebooks.values():
        notebook.metadata.pop("widgets", None)
        label_own_exercises(notebook)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        for cell, exercise in exercise_cells(notebook):
            cell.source = fill(exercise)
    return notebooks


def write_missing(folder: Path, files: Mapping[str, str | bytes]) -> str:
    """Writes the files that `folder` lacks, and returns a line that says what happened."""
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        write_atomically(folder / name, files[name])
    kept = len(files) - len(missing)
    return f"Wrote {len(missing)} of {len(files)} files." + (
        f" Left {kept} alone: nothing that exists is overwritten." if kept else ""
    )
