"""The `gptcourse` command. Each subcommand is a module in `gptcourse.commands`."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from gptcourse.errors import CourseError

COMMANDS = {
    "init": "lay the course out in a folder",
    "upgrade": "write the newest lessons into a new folder, with your answers filled in",
    "progress": "show which exercises are done, and what comes next",
    "train": "train a model on a text",
    "sample": "write text with a trained model",
    "page": "write a web page in which your model writes, and shows how",
    "export": "write your code out as a standalone repository",
    "tune": "teach a small open model to answer like your examples",
    "chat": "talk to a model",
    "worked": "write the notebooks with their answers filled in",
    "refresh": "update the exercise cells after a change to solutions/",
    "class": "write an nbgrader course",
    "grade": "grade a class's new hand-ins, and write its feedback and report",
    "report": "summarise a graded class",
}


def import_command(name: str) -> ModuleType:
    """With the garbage collector kept off torch's many lasting objects, now and at exit."""
    # Read when torch loads. By default a waiting thread spins 100 times as long, which gains
    # nothing on an idle machine, and on a busy one holds up the thread that it is waiting for.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    gc.disable()
    try:
        return import_module(f"gptcourse.commands.{name.replace('class', 'classroom')}")
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="gptcourse", description="Build your own GPT.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # importing only this one keeps the others' libraries unloaded
            command = import_command(name)
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Samples are rarely ASCII, and under an ASCII locale a path's accents arrive as surrogates.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        command.run(arguments)
    except (CourseError, OSError) as error:
        print(f"gptcourse {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
