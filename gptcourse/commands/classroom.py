"""`gptcourse class DIR`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gptcourse.teaching.classroom import class_files
from gptcourse.teaching.notebooks import current_course, write_missing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="files already there are kept")


def run(arguments: Namespace) -> None:
    print(write_missing(arguments.folder, class_files(current_course())))
    print("Next, go to that folder and run: nbgrader generate_assignment 01_tokenizer")
