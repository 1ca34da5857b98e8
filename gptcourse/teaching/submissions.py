"""A step that the generated nbgrader_config.py puts before nbgrader's own cleaning."""

from nbformat import NotebookNode
from nbgrader.nbgraderformat import SCHEMA_VERSION
from nbgrader.preprocessors import NbGraderPreprocessor

from gptcourse.teaching.classroom import SKIPPED
from gptcourse.teaching.notebooks import tags


class RepairSubmission(NbGraderPreprocessor):
    """Mends the cell metadata on which nbgrader would stop the whole class, or give free marks."""

    def preprocess(self, nb: NotebookNode, resources: dict) -> tuple[NotebookNode, dict]:
        seen = set()
        for cell in reversed(nb.cells):  # of a cell and its copies, the last one counts
            marks = cell.metadata.pop("nbgrader", {})
            # nbgrader leaves a copy with empty metadata, which it then takes for an old schema.
            if marks.get("grade_id") and marks["grade_id"] not in seen:
                seen.add(marks["grade_id"])
                cell.metadata.nbgrader = {**marks, "schema_version": SCHEMA_VERSION}
                # A check that is skipped raises no error, and so would earn its points.
                cell.metadata.tags = [tag for tag in tags(cell) if tag != SKIPPED]
        return nb, resources
