"""Bringing the exercise cells up to date after a change to `solutions/`."""

import subprocess
from pathlib import Path

import nbformat
from nbformat import NotebookNode

import solutions
from gptcourse.catalog import exercises
from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.notebooks import GAP_LINE, as_text, exercise_cells, read


def committed(path: Path) -> NotebookNode | None:
    """The notebook as of git's last commit, if it is in one."""
    shown = subprocess.run(
        ["git", "show", f"HEAD:./{path.name}"], cwd=path.parent, capture_output=True
    )
    return None if shown.returncode else nbformat.reads(shown.stdout.decode(), as_version=4)


def is_untouched(source: str, before: NotebookNode | None) -> bool:
    """Whether a cell is empty, or still the stub that was committed."""
    sources = [cell.source for cell in before.cells] if before else []
    gaps = source.count(GAP_LINE)
    # Someone may have committed their answers. A stub has a gap in every function.
    return not source.strip() or (source in sources and gaps >= max(source.count("def "), 1))


def refresh(course: Path) -> list[str]:
    """Returns the exercises whose cells changed. With one edited cell, nothing is written."""
    paths = [course / "notebooks" / name for name in lesson_names(course)]
    if not paths:
        raise CourseError(f"There are no lessons in {course / 'notebooks'}.")
    here = course / "solutions" / "__init__.py"
    if here.exists() and not here.samefile(solutions.__file__):
        raise CourseError(
            "The installed course is a copy, which doesn't see edits to this solutions/. "
            "In this folder, run: pip install -e ."
        )
    changed, edited, files = [], [], {}
    for path in paths:
        notebook = read(path)
        for cell, exercise in exercise_cells(notebook):
            if cell.source == exercise.stub or exercise.name not in exercises():
                continue
            if not is_untouched(cell.source, committed(path)):
                edited.append(f"{exercise.name} in {path.name}")
            cell.source = exercise.stub
            changed.append(exercise.name)
            files[path] = notebook
    if edited:
        raise CourseError(
            f"Nothing was changed, because these cells hold edits: {', '.join(edited)}. "
            "To have a cell replaced, empty it first."
        )
    for path, notebook in files.items():
        write_atomically(path, as_text(notebook))
    return changed
