"""`gptcourse grade DIR`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gptcourse.commands import report


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the class, with notebooks in submitted/")
    add("--again", action="store_true", help="also redo the hand-ins that have not changed")


def run(arguments: Namespace) -> None:
    report.require_nbgrader()
    from gptcourse.teaching.grading import grade

    for line in grade(arguments.folder, arguments.again):
        print(line, flush=True)
    report.run(arguments)
    print("The marks are in grades.csv, and each student's page is in feedback/.")
