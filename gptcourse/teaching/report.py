"""A graded class as one page and one table."""

import csv
import io
from html import escape

from gptcourse.teaching.results import PASSED, Result

COLUMNS = ("assignment", "exercise", "submitted", "pass_rate", "outcome", "count", "students")

PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Class report</title>
<style>
  body {{ font: 15px/1.4 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 1em }}
  table {{ border-collapse: collapse; width: 100% }}
  th, td {{ text-align: left; vertical-align: top; padding: 5px 12px 5px 0 }}
  td {{ border-top: 1px solid #ccc }}
</style>
<h1>Class report</h1>
<h2>Pass rates</h2>
<table>
<tr><th>Assignment<th>Exercise<th>Passed<th colspan="2">Rate
{rates}
</table>
<h2>What to teach again</h2>
<p>The commonest outcomes come first. docs/diagnoses.md explains each named mistake.</p>
<table>
<tr><th>Students<th>Exercise<th>Outcome<th>What one of them read<th>Who
{mistakes}
</table>
</html>
"""


def as_page(results: list[Result]) -> str:
    rates = [
        row(result.assignment, result.exercise, f"{result.passed} of {result.submitted}")
        + f"<td>{result.passed / result.submitted:.0%}"
        + f'<td><progress value="{result.passed}" max="{result.submitted}"></progress>'
        for result in results
    ]
    failures = [
        (len(students), result.exercise, outcome, result.feedback[outcome], ", ".join(students))
        for result in results
        for outcome, students in result.students.items()
        if outcome != PASSED
    ]
    mistakes = [row(*cells) for cells in sorted(failures, key=lambda cells: -cells[0])]
    return PAGE.format(rates="\n".join(rates), mistakes="\n".join(mistakes))


def row(*cells: object) -> str:
    return "<tr>" + "".join(f"<td>{escape(str(cell))}" for cell in cells)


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
            writer.writerow([*exercise, rate, kept_as_text(outcome), len(students), names])
    return "\ufeff" + table.getvalue()  # without this mark, Excel misreads accents


def kept_as_text(value: str) -> str:
    """A spreadsheet would run =1+1 and shorten 007, unless an apostrophe comes first."""
    return value if value[:1].isalpha() else f"'{value}"
