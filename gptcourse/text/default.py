"""The text that the course starts with: Tiny Shakespeare, or offline Python's own reference."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from gptcourse.files import write_atomically
from gptcourse.hashing import text_hash
from gptcourse.settings import course_folder

URL = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"
SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"
PATIENCE = 8.0  # seconds for the whole download


def default_file() -> Path:
    """data/input.txt, which is filled on first use."""
    path = course_folder() / "data" / "input.txt"
    if not path.exists():
        write_atomically(path, download(URL, SHA256) or embedded_text())
    return path


def download(url: str, sha256: str) -> bytes | None:
    """The file, or None if it doesn't come in time or has another checksum."""
    # A socket's timeout covers neither the name look-up nor a server that trickles.
    pool = ThreadPoolExecutor()
    try:
        return pool.submit(retrieve, url, sha256).result(PATIENCE)
    except (OSError, ValueError):
        return None
    finally:
        pool.shutdown(wait=False)


def retrieve(url: str, sha256: str) -> bytes:
    import pooch  # slow to import, and needed once

    pooch.get_logger().setLevel("ERROR")
    downloader = pooch.HTTPDownloader(timeout=PATIENCE / 2)
    with tempfile.TemporaryDirectory() as folder:
        return Path(pooch.retrieve(url, sha256, path=folder, downloader=downloader)).read_bytes()


@cache
def embedded_text() -> str:
    """Python's language reference. Its topics overlap, so each paragraph is kept only once."""
    from pydoc_data.topics import topics

    paragraphs = (part.strip("\n") for topic in topics.values() for part in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(filter(None, paragraphs))) + "\n"


def title_of(text: str) -> str | None:
    """What to call a text, if it is one of these two."""
    if text_hash(text) == SHA256:
        return "Tiny Shakespeare"
    if text == embedded_text():
        return "Python's language reference"
    return None
