"""Files from the Hugging Face hub, fetched once and then kept in its cache."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from gptcourse.errors import CourseError


class Unavailable(CourseError):
    """Something that this machine lacks just now: the optional packages, or a connection."""


def optional(package: str) -> Any:
    """One of the packages that the seven stages install without."""
    try:
        return import_module(package)
    except ImportError:
        raise Unavailable(
            f"The package {package} is not installed. In JupyterLab's terminal, in the course "
            'folder, run: pip install -e ".[extras]"'
        ) from None


def fetch(repo: str, names: Sequence[str], if_present: Sequence[str] = ()) -> Path:
    """The cache's folder with these files in it. Goes online only if one of `names` is missing."""
    hub = optional("huggingface_hub")

    def cached(name: str) -> Path | None:
        path = hub.try_to_load_from_cache(repo, name)
        return Path(path) if isinstance(path, str) else None

    def download() -> None:
        sizes = {file.path: getattr(file, "size", 0) for file in hub.list_repo_tree(repo)}
        if absent := [name for name in names if name not in sizes]:
            raise CourseError(f"{repo} has no {absent[0]}.")
        # `names` come last, so that having them shows that the download was finished.
        wanted = [name for name in (*if_present, *names) if name in sizes]
        if megabytes := round(sum(sizes[name] for name in wanted if not cached(name)) / 1e6):
            print(f"Downloading {megabytes:,} MB of {repo}, once.", file=sys.stderr, flush=True)
        for name in wanted:
            hub.hf_hub_download(repo, name)

    try:
        if not all(map(cached, names)):
            download()
    except CourseError:
        raise
    except (hub.errors.HFValidationError, hub.errors.RepositoryNotFoundError):
        raise CourseError(f"{repo} is neither a folder nor a model that is open to you.") from None
    except Exception as error:  # each of the hub's transports has errors of its own
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable(
            f"Fetching {repo} needs a connection to huggingface.co, once, and room on the disk. "
            f"The download failed ({cause}). Try again when you have both."
        ) from error
    return Path(hub.try_to_load_from_cache(repo, names[-1])).parent
