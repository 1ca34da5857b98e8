"""Which exercises are done, and what comes next."""

import json
import textwrap
from contextlib import suppress

from gptcourse.catalog import exercises
from gptcourse.console import say
from gptcourse.syllabus import lesson_names, shipped_course
from gptcourse.work.assembly import core_exercises
from gptcourse.work.parts import saved_parts

WIDTH = 80  # Jupyter would break a longer line, in the middle of a name
PATH = ("kv_cache", "llama", "fine_tuning", "rewards")  # the follow-ups that come in an order


def by_notebook() -> dict[str, list[str]]:
    """The exercises in the order of the lessons, under the names that the file browser shows."""
    course, groups, left = shipped_course(), {}, dict(exercises())
    for lesson in lesson_names(course):
        with suppress(ValueError, LookupError):  # as plain JSON: nbformat takes a second to import
            cells = json.loads((course / "notebooks" / lesson).read_bytes())["cells"]
            names = (cell["metadata"].get("exercise") for cell in cells)
            groups[lesson.removesuffix(".ipynb")] = [left.pop(n).name for n in names if n in left]
    return groups | {"other": list(left)}


def progress() -> None:
    """Prints the course's exercises, and those of each follow-up begun, as done or open."""
    saved, groups, core = saved_parts(), by_notebook(), core_exercises()
    shown = {title: names for title, names in groups.items() if {*core, *saved.parts} & {*names}}
    margin = max(map(len, shown))
    for title, members in shown.items():
        for state, done in (("✓ done", True), ("· open", False)):
            if names := ", ".join(name for name in members if (name in saved.parts) == done):
                start, title = f"{title:<{margin}}  {state}  ", ""
                indent = " " * len(start)
                say(textwrap.fill(names, WIDTH, initial_indent=start, subsequent_indent=indent))
    for name, cause in saved.broken.items():
        say(f"{name} is open because your saved answer no longer loads ({cause}).")
    if still_open := [name for name in core if name not in saved.parts]:
        following = f"Next: {still_open[0]}, in notebook {exercises()[still_open[0]].stage}"
    else:
        following = "Notebook 7 ends with how to export your repository"
    say(f"\n{len(core) - len(still_open)} of {len(core)} done. {following}.")
    waiting = [t.removeprefix("extras/") for t, names in groups.items() if names and t not in shown]
    if waiting and (not still_open or saved.parts.keys() - core):
        waiting.sort(key=lambda title: PATH.index(title) if title in PATH else len(PATH))
        say(textwrap.fill(f"Follow-ups not begun, in extras/: {', '.join(waiting)}.", WIDTH))
