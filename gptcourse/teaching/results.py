"""What each student did with each exercise, read from a graded nbgrader course."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

from nbformat import NotebookNode
from nbgrader.api import Grade, Gradebook
from nbgrader.coursedir import CourseDirectory
from traitlets.config import PyFileConfigLoader

from gptcourse.errors import CourseError
from gptcourse.teaching.classroom import grade_id
from gptcourse.teaching.handins import HandIns
from gptcourse.teaching.notebooks import read

DIAGNOSIS = re.compile(r"\[([\w.-]+)\]\s*$")
PASSED, NOT_ATTEMPTED, NOT_GRADED = "passed", "not-attempted", "not graded"


@dataclass(frozen=True)
class Result:
    assignment: str
    exercise: str
    students: dict[str, list[str]]  # by outcome: PASSED, a diagnosis id, "timed out" and so on
    feedback: dict[str, str]  # by outcome: what one of those students read

    @property
    def passed(self) -> int:
        return len(self.students.get(PASSED, []))

    @property
    def submitted(self) -> int:
        return sum(map(len, self.students.values()))


@dataclass(frozen=True)
class GradedClass:
    results: list[Result]  # for each graded cell of each assignment that has submissions
    marks: dict[str, dict[str, tuple[float, float]]]  # by assignment and student: got, out of
    troubles: list[tuple[str, str]]  # a file that has no marks or old ones, and why


@contextmanager
def opened(folder: Path) -> Iterator[tuple[CourseDirectory, Gradebook]]:
    if not (folder / "nbgrader_config.py").is_file():
        raise CourseError(f"{folder} is not an nbgrader course: it has no nbgrader_config.py.")
    with chdir(folder):  # nbgrader's paths start from the working directory
        course = CourseDirectory(config=PyFileConfigLoader("nbgrader_config.py").load_config())
        if not Path(course.root, course.release_directory).is_dir():
            raise CourseError(
                f"Nothing in {folder} is released yet. Run `nbgrader generate_assignment` first."
            )
        with Gradebook(course.db_url, course.course_id) as gradebook:
            yield course, gradebook


def class_results(folder: Path) -> GradedClass:
    with opened(folder) as (course, gradebook):
        if not Path(course.root, course.autograded_directory).is_dir():
            raise CourseError(f"Nothing in {folder} is graded yet. Run `gptcourse grade` first.")
        hand_ins = HandIns(course, gradebook)
        assignments = sorted(assignment.name for assignment in gradebook.assignments)
        marks = {
            name: {
                each.student.id: (each.score, each.max_score)
                for each in gradebook.assignment_submissions(name)
                if any((hand_ins.graded / each.student.id / name).glob("*.ipynb"))
            }
            for name in assignments
        }
        return GradedClass(
            [row for name in assignments for row in results_of(name, course, gradebook)],
            {name: students for name, students in marks.items() if students},
            list(hand_ins.troubles()),
        )


def results_of(assignment: str, course: CourseDirectory, gradebook: Gradebook) -> list[Result]:
    results = []
    for notebook in gradebook.find_assignment(assignment).notebooks:
        graded = {cell.name for cell in notebook.grade_cells}
        rows = {
            cell.name: Result(assignment, cell.name, defaultdict(list), {})
            for cell in notebook.source_cells  # in the lesson's order
            if cell.name in graded
        }
        grades = {each.student.id: each.grades for each in notebook.submissions}
        # nbgrader passes over a folder whose notebook has another name.
        folders = Path(course.root, course.submitted_directory).glob(f"*/{assignment}")
        for student in sorted({*grades, *(folder.parent.name for folder in folders)}):
            folder = course.format_path(course.autograded_directory, student, assignment)
            errors = errors_by_grade_id(Path(folder, f"{notebook.name}.ipynb"))
            marks = {grade.name: grade for grade in grades.get(student, [])}
            for name, row in rows.items():
                outcome, feedback = outcome_of(marks.get(name), errors.get(name))
                row.students[outcome].append(student)
                row.feedback.setdefault(outcome, feedback)
        results += [row for row in rows.values() if row.submitted]
    return results


def errors_by_grade_id(path: Path) -> dict[str, list[NotebookNode]]:
    """Each check's errors; or its answer's, where those left the check nothing to look at."""
    found = {}
    for answer, check in pairwise(read(path).cells if path.exists() else []):
        errors = errors_of(check)
        if errors and errors[0].ename == "NameError":
            errors = errors_of(answer) or errors
        found[grade_id(check)] = errors
    return found


def errors_of(cell: NotebookNode) -> list[NotebookNode]:
    return [output for output in cell.get("outputs", []) if output.output_type == "error"]


def outcome_of(grade: Grade | None, errors: list[NotebookNode] | None) -> tuple[str, str]:
    """A short name for what happened to one exercise, and an explanation."""
    # The gradebook's score decides, so that a mark changed by hand counts.
    if grade and (grade.score >= grade.max_score if grade.max_score else errors == []):
        return PASSED, ""
    if errors is None:
        return NOT_GRADED, "The notebook is misnamed or unreadable, or autograde didn't finish it."
    if not errors:
        return "marked down", "No check failed. See this student's feedback."
    if errors[-1].ename == "CellTimeoutError":
        return "timed out", "The check did not finish, most likely because of an endless loop."
    error = errors[0]
    if grade and error.evalue == f"name {grade.name!r} is not defined":  # its cell is gone
        return NOT_ATTEMPTED, "not written yet."
    if error.ename != "CheckFailed" or not (named := DIAGNOSIS.search(error.evalue)):
        return error.ename, error.evalue
    first, _, rest = error.evalue[: named.start()].partition("\n")
    return named[1], f"{first.partition(': ')[2]}\n{dedent(rest)}".strip()
