"""From a file or a folder to one clean string."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chardet

from gptcourse.errors import CourseError

MIN_CHARACTERS = 500
MAX_BYTES = 250_000_000
DOCUMENTS = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a Word file, an e-book or another zip archive",
    b"\xd0\xcf\x11\xe0": "a Word or other Office file",
    b"{\\rtf": "a Rich Text (Word) file",
}
# With its defaults chardet takes some Windows-1252 files for MacRoman or Latin-1, and garbles them.
ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
detect = partial(chardet.detect, encoding_era=ERAS, prefer_superset=True)
BOOK_START = re.compile(
    r"^\*{3}\s?START\sOF\sTH(?:E|IS)\sPROJECT\sGUTENBERG[^*]{0,300}\*{3}|^\*END\*THE SMALL PRINT.*",
    re.MULTILINE,
)
BOOK_END = re.compile(
    r"^(?:\*{3}\s?)?(?:END\sOF|End\sof)\s(?i:(?:the\s|this\s)?Project\sGutenberg)", re.MULTILINE
)


class NotText(CourseError):
    """A file that holds something other than plain text."""


@dataclass(frozen=True)
class Corpus:
    text: str
    path: Path
    encoding: str
    notes: tuple[str, ...]  # a sentence for each thing that was left out


def read_corpus(path: Path, encoding: str | None = None) -> Corpus:
    try:
        if not path.exists():
            raise CourseError(f"{path} does not exist.")
        files = visible_files(path) if path.is_dir() else [path]
        if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
            raise CourseError(
                f"{path} is too large: {size / 1e6:,.0f} MB, and the limit is "
                f"{MAX_BYTES / 1e6:.0f} MB. Use a part of it."
            )
        decoded, skipped = [], []
        for file in files:
            try:
                decoded.append(decode(file, encoding))
            except NotText:
                if file == path:
                    raise
                skipped.append(file.name)
    except OSError as error:
        raise CourseError(f"{error.filename or path} can't be read: {error.strerror}.") from None
    if not decoded:
        raise CourseError(f"{path} holds no text files.")

    books = [without_gutenberg(text) for text, _ in decoded]
    notes = []
    if removed := sum(len(text) for text, _ in decoded) - sum(map(len, books)):
        notes.append(f"Removed Project Gutenberg's header and licence ({removed:,} characters).")
    if skipped:
        names = ", ".join(skipped[:3]) + (" and others" if len(skipped) > 3 else "")
        notes.append(f"Left out {len(skipped)} of {len(files)} files as not plain text: {names}.")
    text = "\n".join(filter(None, books))
    if not text or text.isspace():
        raise CourseError(f"{path} is empty.")
    if len(text) < MIN_CHARACTERS:
        raise CourseError(
            f"{path} is too short to train on: it has {len(text)} characters, "
            f"and {MIN_CHARACTERS} is the least that works."
        )
    if text.count(text[0]) == len(text):
        raise CourseError(f"{path} only repeats {text[0]!r}, so there is nothing to learn.")
    return Corpus(text, path, ", ".join(sorted({name for _, name in decoded})), tuple(notes))


def visible_files(folder: Path) -> list[Path]:
    """At any depth, in the same order on every system, without .git and its like."""
    found = sorted(file.relative_to(folder).parts for file in folder.rglob("*") if file.is_file())
    return [folder.joinpath(*parts) for parts in found if not any(p[0] == "." for p in parts)]


def decode(file: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text, with every line ending as \\n, and the encoding it was read in."""
    raw = file.read_bytes()
    for signature, kind in DOCUMENTS.items():
        if raw.startswith(signature):
            raise NotText(f"{file} is {kind}, not plain text. Save it as a .txt file first.")
    encoding = encoding or detect(raw, max_bytes=len(raw) or 1)["encoding"]
    if encoding is None:
        raise NotText(f"{file} is not plain text: it holds binary data.")
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise CourseError(f"{file} can't be read: {encoding!r} is not a text encoding.") from None
    except UnicodeError as error:
        raise CourseError(f"{file} is not {encoding} text ({error}). Name its encoding.") from None
    if text.isascii() and len(text) == len(raw):
        encoding = "ASCII"
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding


def without_gutenberg(text: str) -> str:
    """Only what lies between Project Gutenberg's markers, for each book in the text."""
    if "Gutenberg" not in text and "GUTENBERG" not in text:  # far quicker than the patterns
        return text
    books = BOOK_START.split(text)[1:] or [text]
    kept = "".join(BOOK_END.split(book, maxsplit=1)[0] for book in books)
    return text if kept == text else kept.strip("\n") + "\n"
