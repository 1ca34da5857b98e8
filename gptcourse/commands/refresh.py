"""`gptcourse refresh`"""

from argparse import ArgumentParser, Namespace

from gptcourse.settings import course_folder
from gptcourse.teaching.refresh import refresh


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "A cell is replaced only if it is empty, or still the stub that git has."


def run(arguments: Namespace) -> None:
    changed = refresh(course_folder())
    print(f"Refreshed {', '.join(changed)}." if changed else "Every exercise cell is up to date.")
