"""`gptcourse report DIR`"""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="the class; gets report.html and report.csv"
    )


def require_nbgrader() -> None:
    if not find_spec("nbgrader"):
        raise CourseError("This needs nbgrader, which is optional: pip install nbgrader")


def run(arguments: Namespace) -> None:
    require_nbgrader()
    from gptcourse.teaching.report import as_csv, as_lines, as_page
    from gptcourse.teaching.results import class_results

    graded = class_results(arguments.folder)
    write_atomically(arguments.folder / "report.html", as_page(graded))
    write_atomically(arguments.folder / "report.csv", as_csv(graded.results))
    print(*as_lines(graded), "Wrote report.html and report.csv.", sep="\n")
