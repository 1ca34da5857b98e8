"""The lessons as an nbgrader course: one assignment for each notebook."""

from pathlib import Path, PurePosixPath

from nbformat import NotebookNode

from gptcourse.teaching.notebooks import as_text, lessons, tags

SKIPPED = "skip-execution"  # nbgrader passes over a cell with this tag; JupyterLab runs it

CONFIG = '''\
"""Settings for nbgrader. Run its commands in this folder."""

c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "gpt"

# A submitted helpers.py would be imported in place of the real one.
c.CourseDirectory.ignore = [".ipynb_checkpoints", "__pycache__", "feedback", "*.py", "*.pyc"]

# The gap that `check` recognises as "not written yet".
c.ClearSolutions.code_stub = {"python": "raise NotImplementedError  # your code here"}

# Seconds for one cell. An endless loop costs its exercise, and the rest is still graded.
c.Execute.timeout = 30

c.Autograde.sanitize_preprocessors.prepend(["gptcourse.teaching.submissions.RepairSubmission"])
'''

WITHHOLD = """

from helpers import withhold_solutions

withhold_solutions()  # this notebook is an assignment: hints work, solution() doesn't"""


def class_files(course: Path) -> dict[str, str]:
    files = {"nbgrader_config.py": CONFIG}
    for name, notebook in lessons(course, lambda exercise: exercise.marked).items():
        path = PurePosixPath(name)
        files[f"source/{path.stem}/{path.name}"] = as_text(as_assignment(notebook))
    return files


def as_assignment(notebook: NotebookNode) -> NotebookNode:
    for cell in [cell for cell in notebook.cells if "setup" in tags(cell)][:1]:
        cell.source += WITHHOLD
    points = {}
    for cell in notebook.cells:
        if name := cell.metadata.get("exercise"):
            mark(cell, f"answer-{name}", solution=True)
            points[name] = cell.source.count("# BEGIN SOLUTION")  # a point for each gap
        elif name := cell.metadata.get("check"):
            mark(cell, name, grade=True, locked=True, points=points.get(name, 1))
        elif "setup" in tags(cell):
            mark(cell, f"setup-{cell.id}", locked=True)
        elif cell.cell_type == "code":
            cell.metadata.tags = [*tags(cell), SKIPPED]
    return notebook


def mark(cell: NotebookNode, grade_id: str, **role: int) -> None:
    plain = {"grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata.nbgrader = {"schema_version": 3, "grade_id": grade_id, **plain, **role}
