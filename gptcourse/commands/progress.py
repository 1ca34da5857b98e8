"""`gptcourse progress`"""

from argparse import ArgumentParser, Namespace

from gptcourse.work import progress


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> None:
    progress()
