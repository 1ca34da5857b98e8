"""From a file or a folder to one clean string."""

from dataclasses import dataclass
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.settings import work_folder
from gptcourse.text.decoding import NotText, decode
from gptcourse.text.default import embedded_text, title_of
from gptcourse.text.gutenberg import without_gutenberg

MIN_CHARACTERS = 500
MAX_BYTES = 250_000_000
# Folders that programs fill are known by their name, or by something that they hold.
LIBRARIES = {"venv", "node_modules", "site-packages", "__pycache__", "__MACOSX"}
SIGNS_OF_LIBRARIES = {"pyvenv.cfg", "conda-meta"}
SIGNS_OF_A_RUN = {"run.json", "model.safetensors"}


@dataclass(frozen=True)
class Corpus:
    text: str
    path: Path
    encoding: str
    notes: tuple[str, ...]  # a sentence for each thing that was left out, replaced or missed

    @property
    def name(self) -> str:
        """What to call the text in a message."""
        return title_of(self.text) or self.path.name or str(self.path)


def read_corpus(path: Path, encoding: str | None = None) -> Corpus:
    try:
        require_existing(path)
        files, folders_left_out = files_in(path) if path.is_dir() else ([path], [])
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

    books = [without_gutenberg(each.text) for each in decoded]
    notes = [note for each in decoded for note in each.notes]
    if removed := sum(len(each.text) for each in decoded) - sum(map(len, books)):
        notes.append(f"Removed Project Gutenberg's header and licence ({removed:,} characters).")
    if folders_left_out:
        notes.append(f"Left out folders of libraries or runs: {a_few(folders_left_out)}.")
    if skipped:
        notes.append(
            f"Left out {len(skipped)} of {len(files)} files as not plain text: {a_few(skipped)}."
        )
    text = "\n".join(filter(None, books))
    require_learnable(text, path)
    if text == embedded_text():
        notes.append("It stands in for Tiny Shakespeare, which could not be downloaded.")
    encodings = ", ".join(sorted({each.encoding for each in decoded}))
    return Corpus(text, path.resolve(), encodings, tuple(notes))


def require_existing(path: Path) -> None:
    if path.exists():
        return
    if any(char < " " for char in str(path)):  # Python reads "C:\temp" as holding a tab
        raise CourseError(
            f"{str(path)!r} does not exist. Put an r before a path that has backslashes, "
            r'as in r"C:\texts\book.txt".'
        )
    where = "" if path.is_absolute() else f" in {Path.cwd()}. Give its whole path"
    raise CourseError(f"{path} does not exist{where}.")


def require_learnable(text: str, path: Path) -> None:
    if not text or text.isspace():
        raise CourseError(f"{path} is empty.")
    if len(text) < MIN_CHARACTERS:
        raise CourseError(
            f"{path} is too short to train on: it has {len(text)} characters, "
            f"and {MIN_CHARACTERS} is the least that works."
        )
    if text.count(text[0]) == len(text):
        raise CourseError(f"{path} only repeats {text[0]!r}, so there is nothing to learn.")


def files_in(folder: Path) -> tuple[list[Path], list[str]]:
    """The files at any depth, in the same order on every system, and the folders left out."""
    files, left_out = [], []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith("."):
            continue
        if path.is_file():
            files.append(path)
        elif path.is_dir() and is_generated(path):
            left_out.append(path.name)
        elif path.is_dir() and not path.is_symlink():
            inner_files, inner_left_out = files_in(path)
            files += inner_files
            left_out += inner_left_out
    return files, left_out


def is_generated(folder: Path) -> bool:
    return (
        folder.name in LIBRARIES
        or any((folder / name).exists() for name in SIGNS_OF_LIBRARIES | SIGNS_OF_A_RUN)
        or folder.resolve() == work_folder().resolve()
    )


def a_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
