"""From a file's bytes to its text, or to a message that says why not."""

from dataclasses import dataclass
from pathlib import Path

import chardet

from gptcourse.errors import CourseError

DOCUMENTS = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a Word file, an e-book or another zip archive",
    b"\xd0\xcf\x11\xe0": "a Word or other Office file",
    b"{\\rtf": "a Rich Text (Word) file",
}
LEAST_CONFIDENCE = 0.03  # right guesses for a few lines of Windows-1252 are as low as 0.04
FEW, FEW_SHARE = 10, 0.001  # so many bad characters are damage, and more are a wrong encoding


class NotText(CourseError):
    """A file that holds something other than plain text."""


@dataclass(frozen=True)
class Decoded:
    text: str  # with no byte order mark, and every line ending as \n
    encoding: str
    notes: tuple[str, ...]


def decode(file: Path, encoding: str | None = None) -> Decoded:
    """Reads a file in the encoding that is named, or else in the one that is detected."""
    raw = file.read_bytes()
    for signature, kind in DOCUMENTS.items():
        if raw.startswith(signature):
            raise NotText(f"{file} is {kind}, not plain text. Save it as a .txt file first.")
    guess, confidence = detect(raw)
    if guess is None:
        raise NotText(f"{file} is not plain text: it holds binary data.")
    used = encoding or guess
    try:
        text, bad = decoded_with_gaps(raw, used)
    except (LookupError, UnicodeError):
        raise CourseError(f"{file} can't be read: {used!r} is not a text encoding.") from None
    if text.isascii() and len(text) == len(raw):
        used = "ASCII"
    elif encoding and bad > max(FEW, FEW_SHARE * len(text)):
        raise CourseError(
            f"{file} is not {encoding} text: {bad:,} of its characters can't be read that way. "
            "Name another encoding."
        )
    elif not encoding and is_damaged_utf8(raw):
        raise CourseError(
            f"{file} looks like UTF-8 with stray or missing bytes. To have those replaced, "
            f"name its encoding: {naming('utf-8')}."
        )
    elif not encoding and (bad or confidence < LEAST_CONFIDENCE):
        raise CourseError(
            f"{file} is in an encoding that can't be told for sure. Save it as UTF-8, or "
            f"name its encoding, such as {naming('cp1252')}."
        )
    note = f"Replaced {bad:,} damaged character{'s' * (bad > 1)} in {file.name} with U+FFFD."
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text, used.removesuffix("-SIG"), (note,) if bad else ())


def detect(raw: bytes) -> tuple[str | None, float]:
    """The likeliest encoding, or None for binary data, and chardet's confidence in it."""
    if int(chardet.__version__.partition(".")[0]) < 7:  # Colab may have imported its own
        raise CourseError(
            f"This Python has loaded chardet {chardet.__version__}, and the course installs a "
            "newer one. Restart it (on Colab: Runtime > Restart session), and run the cells again."
        )
    # With its defaults chardet takes some Windows-1252 files for MacRoman or Latin-1.
    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    found = chardet.detect(raw, encoding_era=eras, prefer_superset=True, max_bytes=len(raw) or 1)
    return found["encoding"], found["confidence"]


def decoded_with_gaps(raw: bytes, encoding: str) -> tuple[str, int]:
    """The text, and how many of its characters stand for bytes that could not be read."""
    text = raw.decode(encoding, "replace")
    return text, len(text) - len(raw.decode(encoding, "ignore")) if "\ufffd" in text else 0


def is_damaged_utf8(raw: bytes) -> bool:
    """Whether most of what lies beyond ASCII is sound UTF-8, which no other encoding makes.

    Confidence can't tell: English with one stray byte is taken for Latin-1 at up to 0.5.
    """
    text, bad = decoded_with_gaps(raw, "utf-8")
    return 0 < 2 * bad <= len(text) - len(text.encode("ascii", "ignore"))


def naming(encoding: str) -> str:
    return f'encoding="{encoding}" in Python, or --encoding {encoding} in a command'
