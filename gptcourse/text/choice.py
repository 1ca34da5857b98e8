"""Which text the course uses."""

import json
import os
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.settings import as_path, find_path, grading, work_folder
from gptcourse.text.default import default_file
from gptcourse.text.reading import Corpus, read_corpus

# By hash(text), so that a text can be handed about as a plain str and still be reported on.
names_read: dict[int, str] = {}
encodings_read: dict[int, str] = {}
USE_TEXT = "from helpers import use_text; use_text({})"  # as it can be pasted into any notebook


def load_corpus(path: str | Path | None = None, encoding: str | None = None) -> Corpus:
    """Reads `path`, else GPTCOURSE_TEXT, else what `use_text` chose, else data/input.txt.

    Prints nothing: whatever the user should hear is in the result's `notes`.
    """
    corpus = find_corpus(path, encoding)
    names_read[hash(corpus.text)], encodings_read[hash(corpus.text)] = corpus.name, corpus.encoding
    return corpus


def name_of(text: str) -> str | None:
    """What a text is called, if this process has loaded it."""
    return names_read.get(hash(text))


def find_corpus(path: str | Path | None, encoding: str | None) -> Corpus:
    if path is None:
        path = os.environ.get("GPTCOURSE_TEXT") or None
    if path is not None:
        return read_corpus(as_path(path), encoding)
    if not has_chosen():
        return read_corpus(default_file(), encoding)
    try:
        chosen = json.loads(choice_file().read_bytes())
        return read_corpus(Path(chosen["path"]), encoding or chosen["encoding"])
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, CourseError) else "The choice of text is damaged."
        raise CourseError(
            f"{cause} Choose again in a notebook, with a path or with None for the default text: "
            + USE_TEXT.format(None)
        ) from None


def choice_file() -> Path:
    return work_folder() / "text.json"


def has_chosen() -> bool:
    return not grading() and choice_file().exists()


def load_text(path: str | Path | None = None, encoding: str | None = None) -> str:
    """The course's text, or the one at `path`. Says in one line which it is."""
    corpus = load_corpus(None if path is None else find_path(path), encoding)
    if path:
        print(summary(corpus))
    elif os.environ.get("GPTCOURSE_TEXT"):
        print(summary(corpus), "GPTCOURSE_TEXT chose it.")
    elif has_chosen():
        print(summary(corpus), "To go back to the default:", USE_TEXT.format(None))
    else:
        print(summary(corpus), "To change it:", USE_TEXT.format('r"path/to/your.txt"'))
    return corpus.text


def use_text(path: str | Path | None, encoding: str | None = None) -> None:
    """Makes a file, or a folder of files, the course's text from now on. Copies nothing.

    `use_text(None)` goes back to the default text.
    """
    corpus = read_corpus(default_file() if path is None else find_path(path), encoding)
    if path is None and has_chosen():
        choice_file().unlink()
    elif path is not None and not grading():
        chosen = {"path": str(corpus.path), "encoding": encoding}
        write_atomically(choice_file(), json.dumps(chosen))
    when = "once GPTCOURSE_TEXT is unset" if os.environ.get("GPTCOURSE_TEXT") else "from now on"
    print(f"{corpus.name} is the course's text {when}.")


def summary(corpus: Corpus) -> str:
    return " ".join([f"Text: {corpus.name} ({len(corpus.text):,} characters).", *corpus.notes])
