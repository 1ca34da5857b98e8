"""Telling an instructor what would go wrong with an edited lesson, before the students meet it."""

import os
from collections import Counter
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

from gptcourse.catalog import GAP, exercises
from gptcourse.errors import CourseError
from gptcourse.teaching.answers import answer_to
from gptcourse.teaching.notebooks import tags
from gptcourse.teaching.pages import execute


def vet(notebook: NotebookNode, path: Path) -> None:
    """Refuses a lesson, with its marked answers filled in, that could not be graded fairly."""
    # An instructor's ordinary nbgrader cells are nbgrader's to judge.
    code = [c for c in notebook.cells if c.cell_type == "code" and "nbgrader" not in c.metadata]
    if fault := fault_in_metadata(code):
        raise CourseError(f"{path.name}: {fault}")
    own = [c for c in code if (name := c.metadata.get("check")) and name not in exercises()]
    if not own:
        return
    trial = [cell.source for cell in code if "setup" in tags(cell)]
    for check in own:
        trial += [answer_to(check.metadata.check, notebook), check.source]
    try:
        cells = [new_code_cell(source) for source in trial]
        execute(new_notebook(cells=cells), path, os.environ | {"NBGRADER_EXECUTION": "autograde"})
    except CourseError as error:
        raise CourseError(
            f"Your own answer would get no marks. {' '.join(str(error).split())} "
            "(Grading runs only the answers, their checks, and the cells with the tag setup.)"
        ) from None


def fault_in_metadata(code: list[NotebookNode]) -> str | None:
    for cell in code:
        start = repr(cell.source.strip().partition("\n")[0])
        if GAP.search(cell.source) and not cell.metadata.get("exercise"):
            return f'the cell that starts {start} marks an answer that no @checks("NAME") names.'
        if "setup" in tags(cell) and cell.metadata.keys() & {"exercise", "check"}:
            return f"the cell that starts {start} is setup: move the answer and its check out."
        if cell.metadata.keys() >= {"exercise", "check"}:
            return f"the cell that starts {start} holds an answer: move its check to the next."
        if (name := cell.metadata.get("check")) and f"check({name})" not in cell.source:
            return f'the cell with "check": "{name}" must call check({name}).'
    found = Counter(
        (role, name)
        for cell in code
        for role in ("exercise", "check")
        if (name := cell.metadata.get(role))
    )
    for _, name in found:
        for role in ("exercise", "check"):
            if role == "check" and not found[role, name]:
                return f"{name} needs a cell that says check({name})."
            if (count := found[role, name]) != 1:
                return f'one cell must have the metadata "{role}": "{name}", and {count} have.'
    if found and not any("setup" in tags(cell) for cell in code):
        return "the cell with the imports needs the tag setup."
    return None
