"""`gptcourse page [RUN] --out FILE`"""

from argparse import ArgumentParser, Namespace

from gptcourse.page.making import page


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder (default: your best)")
    parser.add_argument("--out", metavar="FILE", help="where to write it (my_work/page.html)")
    parser.add_argument("--title", help="what to call your text (default: its file's name)")


def run(arguments: Namespace) -> None:
    page(arguments.out, arguments.run, arguments.title)
