"""A Jupyter server extension that makes nbgrader's Validate button agree with the grader.

gptcourse.json turns it on. Without nbgrader there is no such button, and it does nothing.
"""

from importlib.util import find_spec
from typing import Any


def validator(**settings: Any) -> Any:
    from gptcourse.teaching.submissions import CourseValidator  # torch would slow Lab's start

    return CourseValidator(**settings)


def _load_jupyter_server_extension(server: object) -> None:
    if find_spec("nbgrader"):
        from nbgrader.server_extensions.validate_assignment import handlers

        handlers.Validator = validator  # nbgrader has no setting for this


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
