"""A graded class as one page and one table."""

import csv
import io
import re
from collections.abc import Iterator
from html import escape

from gptcourse.teaching.results import NOT_ATTEMPTED, NOT_GRADED, PASSED, GradedClass, Result

COLUMNS = (
    "assignment",
    "exercise",
    "submitted",
    "pass_rate",
    "outcome",
    "count",
    "students",
    "why",
)

PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Class report</title>
<style>
  body {{ font: 15px/1.4 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 1em }}
  table {{ border-collapse: collapse; width: 100% }}
  th, td {{ text-align: left; vertical-align: top; padding: 5px 12px 5px 0 }}
  td {{ border-top: 1px solid #ccc; white-space: pre-line }}
</style>
<h1>Class report</h1>
{troubles}
<h2>Pass rates</h2>
<table>
<tr><th>Assignment<th>Exercise<th>Passed<th colspan="2">Rate<th>Not attempted
{rates}
</table>
<h2>What to teach again</h2>
<p>The commonest mistakes come first, each explained as it was to one who made it.</p>
<table>
<tr><th>Students<th>Exercise<th>Mistake<th>Explanation<th>Who
{mistakes}
</table>
<h2>Marks</h2>
<table>
{marks}
</table>
</html>
"""


def as_page(graded: GradedClass) -> str:
    results = graded.results
    rates = [
        row(result.assignment, result.exercise, f"{result.passed} of {result.submitted}")
        + f"<td>{result.passed / result.submitted:.0%}"
        + f'<td><progress value="{result.passed}" max="{result.submitted}"></progress>'
        + f"<td>{len(result.students.get(NOT_ATTEMPTED, []))}"
        for result in results
    ]
    failures = [
        (len(students), result.exercise, outcome, result.feedback[outcome], ", ".join(students))
        for result in results
        for outcome, students in result.students.items()
        if outcome not in (PASSED, NOT_ATTEMPTED, NOT_GRADED)
    ]
    mistakes = [row(*cells) for cells in sorted(failures, key=lambda cells: -cells[0])]
    troubles = "\n".join(row(*trouble) for trouble in graded.troubles)
    marks = ["<tr><th>Student" + "".join(f"<th>{escape(name)}" for name in graded.marks)]
    for student in sorted(set().union(*graded.marks.values())):
        scores = (each.get(student) for each in graded.marks.values())
        marks.append(row(student, *("{:g} of {:g}".format(*s) if s else "" for s in scores)))
    return PAGE.format(
        troubles=troubles and f"<h2>Files not graded</h2>\n<table>\n{troubles}\n</table>",
        marks="\n".join(marks),
        rates="\n".join(rates),
        mistakes="\n".join(mistakes),
    )


def row(*cells: object) -> str:
    texts = (re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(str(cell))) for cell in cells)
    return "<tr>" + "".join(f"<td>{text}" for text in texts)


def as_lines(graded: GradedClass) -> Iterator[str]:
    for assignment, students in graded.marks.items():
        scores, possible = zip(*students.values(), strict=True)
        mean = sum(scores) / len(scores)
        yield f"{assignment}: {len(scores)} graded, with a mean of {mean:.1f} of {possible[0]:g}."
    for file, why in graded.troubles:
        yield f"Not graded: {file}. {why}"


def as_csv(results: list[Result]) -> str:
    """One row for each outcome of each exercise."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(COLUMNS)
    for result in results:
        exercise = [result.assignment, result.exercise, result.submitted]
        rate = f"{result.passed / result.submitted:.3f}"
        for outcome, students in sorted(result.students.items(), key=lambda item: -len(item[1])):
            names = ", ".join(map(kept_as_text, students))
            why = result.feedback[outcome] and kept_as_text(result.feedback[outcome])
            writer.writerow([*exercise, rate, kept_as_text(outcome), len(students), names, why])
    return "\ufeff" + table.getvalue()  # without this mark, Excel misreads accents


def kept_as_text(value: str) -> str:
    """A spreadsheet would run =1+1 and shorten 007, unless an apostrophe comes first."""
    return value if value[:1].isalpha() else f"'{value}"
