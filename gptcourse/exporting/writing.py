"""`export`: gathers the repository's files, and writes all of them or none."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from gptcourse.errors import CourseError
from gptcourse.exporting.readme import pictures, readme
from gptcourse.exporting.shipped import best_that_suits, settings, suitable, weights_file
from gptcourse.files import PARTIAL, replace_patiently, require_vacant, write_atomically
from gptcourse.page.making import html
from gptcourse.runs import Run
from gptcourse.runs.choosing import text_of
from gptcourse.settings import as_path
from gptcourse.showing import facts_of, origin, titled
from gptcourse.text import load_corpus, text_hash
from gptcourse.work.assembly import whose
from gptcourse.work.parts import saved_parts
from gptcourse.work.repository import code_files

IGNORED = "__pycache__/\n.pytest_cache/\n.venv/\n"


def export(
    folder: str | Path,
    include_text: bool = False,
    run: str | Path | None = None,
    title: str | None = None,
) -> None:
    """Makes `folder` a repository that needs nothing from this course. Overwrites nothing.

    The weights are those of `run`, or else of the best run that suits the learner's code.
    `title` is what the README and the page call the text, in place of its file's name.
    """
    folder = as_path(folder).resolve()
    require_vacant(folder)
    found, saved = best_that_suits() if run is None else suitable(run), saved_parts()
    shipped = titled(found, title) if isinstance(found, Run) else None
    files: dict[str, str | bytes] = {".gitignore": IGNORED + "input.txt\n" * (not include_text)}
    files |= code_files(saved, settings(shipped.record) if shipped else {})
    notes = [whose(saved)]

    if include_text:
        name, files["input.txt"] = text_to_include(shipped, named=run is not None)
        notes.append(f"input.txt is the whole of {name}.")
    if shipped:
        files["models/1.pt"] = weights_file(shipped)
        notes.append(origin(shipped))
        try:
            files["index.html"] = html(shipped)
            files[".nojekyll"] = ""  # or GitHub Pages would take the samples' braces for a template
        except CourseError as error:
            notes.append(f"There is no index.html. {error}")
    else:
        notes.append(f"No weights are included, and so no index.html. {found}")
    files |= pictures(shipped)
    files["README.md"] = readme(saved, shipped, files).encode("utf-8", "replace")

    write_together(folder, files)
    print(f"Wrote {folder}: {', '.join(sorted(files))}.", *notes, sep="\n")


def text_to_include(shipped: Run | None, named: bool) -> tuple[str, str]:
    """Its name and contents. A text other than the course's goes out only if its run is named."""
    if shipped is None or not named:
        corpus = load_corpus()
        if shipped is None or text_hash(corpus.text) == shipped.record.text_hash:
            return corpus.name, corpus.text
        raise CourseError(
            f"Your model learned {facts_of(shipped).text_name}, but the course's text is another, "
            f"{corpus.name}. To export the model with its own text, name its run: "
            f'--run "{shipped.folder}", or run= in a notebook.'
        )
    name, text = facts_of(shipped).text_name, text_of(shipped.folder, shipped.record)
    if text is None:
        raise CourseError(
            f"That model learned {name}, which has since been moved or changed, so it can't be "
            "included. Choose it with use_text, or export without the text."
        )
    return name, text


def write_together(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """By way of a hidden folder, so that an export that fails leaves `folder` free for the next."""
    folder.mkdir(parents=True, exist_ok=True)
    prefix, suffix = PARTIAL.split("*")
    with TemporaryDirectory(suffix, prefix, folder) as hidden:
        for name, content in files.items():
            write_atomically(Path(hidden, name), content)
        require_vacant(folder)  # making the page takes a while
        for path in list(Path(hidden).iterdir()):
            replace_patiently(path, folder / path.name)
