"""What each student did with each exercise, read from a graded nbgrader course."""

import re
from collections import defaultdict
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from traitlets.config import PyFileConfigLoader

from gptcourse.errors import CourseError
from gptcourse.teaching.notebooks import read

DIAGNOSIS = re.compile(r"\[([\w.-]+)\]\s*$")
PASSED = "passed"


@dataclass(frozen=True)
class Result:
    assignment: str
    exercise: str
    students: dict[str, list[str]]  # by outcome: PASSED, a diagnosis id, "timed out" and so on
    feedback: dict[str, str]  # by outcome: the first line of what one of those students read

    @property
    def passed(self) -> int:
        return len(self.students.get(PASSED, []))

    @property
    def submitted(self) -> int:
        return sum(map(len, self.students.values()))


def class_results(folder: Path) -> list[Result]:
    """One result for each graded cell of each assignment that has submissions."""
    if not (folder / "nbgrader_config.py").is_file():
        raise CourseError(f"{folder} is not an nbgrader course: it has no nbgrader_config.py.")
    with chdir(folder):  # nbgrader's paths start from the working directory
        course = CourseDirectory(config=PyFileConfigLoader("nbgrader_config.py").load_config())
        if not Path(course.root, course.autograded_directory).is_dir():
            raise CourseError(f"Nothing in {folder} is graded yet. Run `nbgrader autograde` first.")
        with Gradebook(course.db_url, course.course_id) as gradebook:
            assignments = sorted(assignment.name for assignment in gradebook.assignments)
            return [row for name in assignments for row in results_of(name, course, gradebook)]


def results_of(assignment: str, course: CourseDirectory, gradebook: Gradebook) -> list[Result]:
    results = []
    for notebook in gradebook.find_assignment(assignment).notebooks:
        graded = {cell.name for cell in notebook.grade_cells}
        rows = {
            cell.name: Result(assignment, cell.name, defaultdict(list), {})
            for cell in notebook.source_cells  # in the lesson's order
            if cell.name in graded
        }
        for submission in sorted(notebook.submissions, key=lambda each: each.student.id):
            student = submission.student.id
            folder = course.format_path(course.autograded_directory, student, assignment)
            cells = cells_by_grade_id(Path(folder, f"{notebook.name}.ipynb"))
            for grade in submission.grades:
                if grade.name in rows:
                    # The gradebook's score, so that a mark changed by hand counts.
                    full = grade.score >= grade.max_score
                    outcome, feedback = (PASSED, "") if full else failure(cells.get(grade.name))
                    rows[grade.name].students[outcome].append(student)
                    rows[grade.name].feedback.setdefault(outcome, feedback)
        results += [row for row in rows.values() if row.submitted]
    return results


def cells_by_grade_id(path: Path) -> dict[str, NotebookNode]:
    cells = read(path).cells if path.exists() else []
    return {cell.metadata.get("nbgrader", {}).get("grade_id"): cell for cell in cells}


def failure(cell: NotebookNode | None) -> tuple[str, str]:
    """Why a check cell lost marks: a short name, and the first line of its message."""
    if cell is None:
        return "not graded", "The notebook or its check cell is missing, or could not be run."
    errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
    if not errors:
        return "marked down", "No check failed. See this student's feedback."
    if errors[-1].ename == "CellTimeoutError":
        return "timed out", "The check did not finish, most likely because of an endless loop."
    error = errors[0]
    named = DIAGNOSIS.search(error.evalue) if error.ename == "CheckFailed" else None
    return named[1] if named else error.ename, error.evalue.partition("\n")[0]
