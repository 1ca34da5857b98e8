"""The lessons as an nbgrader course: one assignment for each notebook."""

import re
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from gptcourse.assignment import ALWAYS_THERE, packages_in
from gptcourse.errors import CourseError
from gptcourse.teaching.answers import as_python
from gptcourse.teaching.notebooks import GAP_LINE, as_text, lessons, tags
from gptcourse.teaching.pictures import embed_pictures
from gptcourse.teaching.vetting import vet
from gptcourse.text import Corpus

SKIPPED = "skip-execution"  # nbgrader passes over a cell with this tag; JupyterLab runs it
ANSWER, SETUP = "answer-", "setup-"  # how the grade ids of these cells start
CHOICE_OF_TEXT = re.compile(r"""^use_text\(r?["'].*\).*\n?""", re.MULTILINE)
LINK_TO_LESSON = re.compile(r"\[([^\[\]]*)\]\([^():\s]+\.ipynb\)")

CONFIG = f'''\
"""Settings for nbgrader. Run its commands in this folder."""

c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "gpt"

# A submitted helpers.py would be imported in place of the real one.
c.CourseDirectory.ignore = [".ipynb_checkpoints", "__pycache__", "feedback", "*.py", "*.pyc"]

# The gap that `check` recognises as "not written yet".
c.ClearSolutions.code_stub = {{"python": "{GAP_LINE}"}}

# Seconds for one cell. An endless loop costs its exercise, and the rest is still graded.
c.Execute.timeout = 30

# Without these, a resubmission would keep its old marks and feedback. Marks set by hand stay.
c.Autograde.force = True
c.GenerateFeedback.force = True

c.Autograde.sanitize_preprocessors.prepend(["gptcourse.teaching.submissions.RepairSubmission"])
c.GenerateFeedback.exporter_class = "gptcourse.teaching.submissions.NamedFeedback"
'''

WITHHOLD = """

from helpers import withhold_solutions

withhold_solutions({})  # this notebook is an assignment: hints work, solution() doesn't"""

HANDING_IN = """\
> **This notebook is an assignment.** An exercise earns its marks when its `check` shows a tick. \
When you have finished, save the notebook with its outputs, and hand in that one file. \
`hint(...)` works and costs nothing, and `solution(...)` is off."""


def class_files(course: Path, text: Corpus | None = None) -> dict[str, str]:
    files = {"nbgrader_config.py": CONFIG}
    for name, notebook in lessons(course, lambda exercise: exercise.marked).items():
        path = course / "notebooks" / name
        vet(notebook, path)
        embed_pictures(notebook, path.parent)
        if not text:
            require_no_choice_of_text(notebook, path)
        elif any("load_text(" in cell.source for cell in notebook.cells):
            files[f"source/{path.stem}/{text.path.stem}.txt"] = text.text
            choose_text(notebook, f"{text.path.stem}.txt")
        files[f"source/{path.stem}/{path.name}"] = as_text(as_assignment(notebook))
    return files


def require_no_choice_of_text(notebook: NotebookNode, path: Path) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code" and (line := CHOICE_OF_TEXT.search(cell.source)):
            raise CourseError(
                f"{path.name} has the line {line[0].strip()}, and students won't have that file. "
                "To give the class a text, add --text FILE. Otherwise, remove the line."
            )


def choose_text(notebook: NotebookNode, file: str) -> None:
    """In a cell of its own, so that an answer can be checked and graded without the file."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = CHOICE_OF_TEXT.sub("", cell.source)
    first = next((i for i, cell in enumerate(notebook.cells) if "setup" in tags(cell)), -1)
    source = (
        "from helpers import use_text\n\n"
        f"use_text({file!r})  # the class's text: keep it in the same folder as this notebook"
    )
    notebook.cells.insert(first + 1, new_code_cell(source, id="class-text"))


def as_assignment(notebook: NotebookNode) -> NotebookNode:
    points = {  # one for each gap
        name: cell.source.count("# BEGIN SOLUTION")
        for cell in notebook.cells
        if (name := cell.metadata.get("exercise"))
    }
    setups = [cell for cell in notebook.cells if "setup" in tags(cell)]
    answers = [cell for cell in notebook.cells if cell.metadata.get("exercise")]
    used = {name for cell in setups + answers for name in packages_in(as_python(cell.source))}
    for cell in setups[:1]:
        others = sorted(used - ALWAYS_THERE)
        cell.source += WITHHOLD.format(f"grader_has={others}" if others else "")
    for cell in notebook.cells:
        if name := cell.metadata.get("exercise"):
            mark(cell, ANSWER + name, solution=True)
        elif name := cell.metadata.get("check"):
            mark(cell, name, grade=True, locked=True, points=points[name])
        elif "setup" in tags(cell):
            mark(cell, SETUP + cell.id, locked=True)
        elif cell.cell_type == "code" and "nbgrader" not in cell.metadata:
            cell.metadata.tags = [*tags(cell), SKIPPED]
        elif cell.cell_type == "markdown":  # an assignment travels without the other lessons
            cell.source = LINK_TO_LESSON.sub(r"\1", cell.source)
    if points:
        notebook.cells.insert(0, new_markdown_cell(HANDING_IN, id="handing-in"))
    return notebook


def grade_id(cell: NotebookNode) -> str:
    return cell.metadata.get("nbgrader", {}).get("grade_id", "")


def mark(cell: NotebookNode, name: str, **role: float) -> NotebookNode:
    plain = {"grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata.nbgrader = {"schema_version": 3, "grade_id": name, **plain, **role}
    return cell
