"""The error for problems that the user can fix."""


class CourseError(ValueError):
    """Bad input. Shown as its message alone, in a notebook and on the command line."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()
