"""`gptcourse worked DIR`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gptcourse.teaching.notebooks import as_text, current_course, write_missing
from gptcourse.teaching.worked import worked_notebooks


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="files already there are kept")
    parser.add_argument(
        "--execute", action="store_true", help="also run each notebook and render it to HTML"
    )


def run(arguments: Namespace) -> None:
    folder = arguments.folder
    notebooks = worked_notebooks(current_course())
    print(write_missing(folder, {name: as_text(each) for name, each in notebooks.items()}))
    if not arguments.execute:
        return
    from gptcourse.teaching.pages import as_page, execute  # nbconvert is slow to import

    for name, notebook in notebooks.items():
        page = (folder / name).with_suffix(".html")
        if page.exists():
            print(f"Kept {page.name}.")
            continue
        print(f"Running {name} for {page.name} ...", flush=True)
        execute(notebook, folder / name)
        write_missing(page.parent, {page.name: as_page(notebook, page.stem)})
