"""`gptcourse class DIR`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gptcourse.teaching.classroom import class_files
from gptcourse.teaching.notebooks import current_course, left_out, write_missing
from gptcourse.text import load_corpus, summary


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="files already there are kept")
    parser.add_argument("--text", help="a file or folder to hand out as the class's text")
    parser.add_argument("--encoding", help="the text's encoding, if it is guessed wrongly")


def run(arguments: Namespace) -> None:
    course, folder, text = current_course(), arguments.folder, None
    if arguments.text is not None:
        text = load_corpus(arguments.text, arguments.encoding)
        print(summary(text))
    files = class_files(course, text)
    differing = [
        Path(name).parent.name
        for name, content in files.items()
        if name.endswith(".ipynb")
        and (folder / name).exists()
        and (folder / name).read_bytes() != content.encode()
    ]
    print(write_missing(folder, files), *left_out(course), sep="\n")
    if differing:
        print(
            f"These assignments were kept, and differ from your lessons: {', '.join(differing)}. "
            f"To replace one, delete its folder in {folder / 'source'} and run this again."
        )
    print("Next, go to that folder and run: nbgrader generate_assignment 01_tokenizer")
