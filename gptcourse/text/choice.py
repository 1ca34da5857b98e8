"""Which text the course uses."""

import json
import os
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.settings import grading, work_folder
from gptcourse.text.default import default_file, title_of
from gptcourse.text.reading import Corpus, read_corpus

# By hash(text), so that a text can be handed about as a plain str and still be reported on.
encodings_read: dict[int, str] = {}


def load_corpus(path: str | Path | None = None, encoding: str | None = None) -> Corpus:
    """Reads `path`, else GPTCOURSE_TEXT, else what `use_text` chose, else data/input.txt.

    Prints nothing: whatever the user should hear is in the result's `notes`.
    """
    if path := path or os.environ.get("GPTCOURSE_TEXT"):
        return read_corpus(Path(path).expanduser(), encoding)
    choice = work_folder() / "text.json"
    if grading() or not choice.exists():
        return read_corpus(default_file(), encoding)
    try:
        chosen = json.loads(choice.read_bytes())
        return read_corpus(Path(chosen["path"]), encoding or chosen["encoding"])
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, CourseError) else "The choice of text is damaged."
        raise CourseError(f"{cause} Call use_text(path) again, or delete {choice}.") from None


def load_text(path: str | Path | None = None, encoding: str | None = None) -> str:
    """The course's text, or the one at `path`. Says in one line which it is."""
    corpus = load_corpus(path, encoding)
    encodings_read[hash(corpus.text)] = corpus.encoding
    if path:
        print(summary(corpus))
    elif os.environ.get("GPTCOURSE_TEXT"):
        print(summary(corpus), "GPTCOURSE_TEXT chose it.")
    else:
        print(summary(corpus), 'To change it: use_text("path/to/your.txt").')
    return corpus.text


def use_text(path: str | Path, encoding: str | None = None) -> None:
    """Makes a file, or a folder of files, the course's text from now on. Copies nothing."""
    corpus = read_corpus(Path(path).expanduser().resolve(), encoding)
    if not grading():
        chosen = {"path": str(corpus.path), "encoding": encoding}
        write_atomically(work_folder() / "text.json", json.dumps(chosen))
    if os.environ.get("GPTCOURSE_TEXT"):
        print(summary(corpus), "It will be the course's text once GPTCOURSE_TEXT is unset.")
    else:
        print(summary(corpus), "From now on load_text() returns it.")


def summary(corpus: Corpus) -> str:
    name = title_of(corpus.text) or corpus.path.name or corpus.path
    return " ".join([f"Text: {name} ({len(corpus.text):,} characters).", *corpus.notes])
