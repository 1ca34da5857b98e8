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


def run(arguments: Namespace) -> None:
    if not find_spec("nbgrader"):
        raise CourseError("This needs nbgrader, which is optional: pip install nbgrader")
    from gptcourse.teaching.report import as_csv, as_page
    from gptcourse.teaching.results import class_results

    results = class_results(arguments.folder)
    for name, content in {"report.html": as_page(results), "report.csv": as_csv(results)}.items():
        write_atomically(arguments.folder / name, content)
        print(f"Wrote {name}.")
