"""`gptcourse export DIR`"""

from argparse import ArgumentParser, Namespace

from gptcourse.exporting import export


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--include-text", action="store_true", help="add your text as input.txt")
    parser.add_argument("--run", metavar="RUN", help="whose weights to take (default: your best)")
    parser.add_argument("--title", help="what to call your text (default: its file's name)")


def run(arguments: Namespace) -> None:
    export(arguments.folder, arguments.include_text, arguments.run, arguments.title)
