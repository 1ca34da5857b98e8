"""The steps that the course adds to nbgrader's grading, validation and feedback."""

import os
import re
from typing import Any

from nbconvert import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, upgrade
from nbgrader.api import Gradebook
from nbgrader.nbgraderformat import SCHEMA_VERSION
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.validator import Validator

from gptcourse.teaching.answers import answer_to
from gptcourse.teaching.classroom import ANSWER, SETUP, SKIPPED, grade_id, mark
from gptcourse.teaching.notebooks import tags


class RepairSubmission(NbGraderPreprocessor):
    """Lays a submission out for grading, with the setup and checks that the gradebook has."""

    def preprocess(self, nb: NotebookNode, resources: dict) -> tuple[NotebookNode, dict]:
        where = resources["nbgrader"]
        if where.get("repaired"):  # nbgrader reads its settings twice, and so adds this twice
            return nb, resources
        where["repaired"] = True
        with Gradebook(where["db_url"]) as gradebook:
            lesson = gradebook.find_notebook(where["notebook"], where["assignment"])
            sources = {cell.name: cell.source for cell in lesson.source_cells}
            points = {cell.name: cell.max_score for cell in lesson.grade_cells}
        return for_grading(nb, sources, points), resources


class RehearseGrading(NbGraderPreprocessor):
    """The same on a student's machine, where the notebook has the only setup and checks."""

    def preprocess(self, nb: NotebookNode, resources: dict) -> tuple[NotebookNode, dict]:
        cells = {grade_id(cell): cell for cell in nb.cells if grade_id(cell)}
        if not any(name.startswith(SETUP) and "setup" in tags(cells[name]) for name in cells):
            return nb, resources  # another course's
        sources = {name: cell.source for name, cell in cells.items()}
        marks = {name: cell.metadata.nbgrader for name, cell in cells.items()}
        points = {name: marks[name].get("points", 0) for name in marks if marks[name].get("grade")}
        nb = for_grading(nb, sources, points)
        for cell in nb.cells:  # so that an edited check is still reported
            if ours := cell.metadata.get("nbgrader"):
                ours.update(marks[ours.grade_id])
        return nb, resources


class CourseValidator(Validator):
    preprocessors = [RehearseGrading, *Validator().preprocessors]

    def validate(self, filename: str) -> dict:
        try:
            return super().validate(filename)
        finally:
            # After an error nbgrader leaves these set, and no later kernel would save an answer.
            for name in ("NBGRADER_EXECUTION", "NBGRADER_VALIDATING"):
                os.environ.pop(name, None)


def for_grading(
    nb: NotebookNode, sources: dict[str, str], points: dict[str, float]
) -> NotebookNode:
    """Puts the setup and the checks, each check after its answer, above the notebook.

    So the marks depend on the answers, and on nothing else that was done to the cells.
    """
    nb = upgrade(nb)  # Colab saves cells with no ids
    setups = [name for name in sources if name.startswith(SETUP)]
    checks = [name for name in sources if name in points and ANSWER + name in sources]
    graded = [mark(new_code_cell(sources[name]), name, locked=True) for name in setups]
    for name in checks:
        check = new_code_cell(sources[name])
        graded.append(new_code_cell(answer_to(name, nb)))
        graded.append(mark(check, name, grade=True, locked=True, points=points[name]))
    # An instructor's ordinary nbgrader tests need the notebook itself to run.
    mend(nb, taken={*setups, *checks}, runs=bool(points.keys() - checks))
    headings = map(new_markdown_cell, ["# The graded answers", "# The notebook as handed in"])
    nb.cells = [next(headings), *graded, next(headings), *nb.cells]
    return nb


def mend(notebook: NotebookNode, taken: set[str], runs: bool) -> None:
    """Mends the cell metadata on which nbgrader would stop the whole class, or give free marks."""
    for cell in reversed(notebook.cells):  # of a cell and its copies, the last one counts
        marks = cell.metadata.pop("nbgrader", {})
        if marks.get("grade_id") and marks["grade_id"] not in taken:
            taken.add(marks["grade_id"])
            cell.metadata.nbgrader = {**marks, "schema_version": SCHEMA_VERSION}
        # A test that is skipped raises no error, and so would earn its points.
        skipped = not runs or SKIPPED in tags(cell) and "nbgrader" not in cell.metadata
        cell.metadata.tags = [tag for tag in tags(cell) if tag != SKIPPED] + [SKIPPED] * skipped


class NamedFeedback(HTMLExporter):
    """The feedback page, which opens on the answers, and names each where nbgrader doesn't."""

    def from_notebook_node(self, nb: NotebookNode, *arguments: Any, **options: Any) -> Any:
        nb.cells = [cell for cell in nb.cells if not is_silent_setup(cell)]
        page, resources = super().from_notebook_node(nb, *arguments, **options)
        return re.sub(r'(<a href="#([^"]+)">)Test cell', r"\1\2", page), resources


def is_silent_setup(cell: NotebookNode) -> bool:
    return grade_id(cell).startswith(SETUP) and not cell.get("outputs")
