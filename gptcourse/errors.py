"""Errors as a user reads them."""


class CourseError(ValueError):
    """Bad input. Shown as its message alone, in a notebook and on the command line."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def in_one_line(error: BaseException) -> str:
    """Any other error, short enough to quote in a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]
