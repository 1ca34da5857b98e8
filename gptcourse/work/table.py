"""Which exercises are done, and what comes next."""

from itertools import groupby

from gptcourse.catalog import exercises
from gptcourse.work.assembly import core_exercises
from gptcourse.work.parts import saved_parts


def progress() -> None:
    """Prints each exercise as done or open, and what comes next."""
    saved = saved_parts()
    for module, members in groupby(exercises().values(), lambda exercise: exercise.module):
        group = list(members)
        title = f"{group[0].stage or 'Extra:'} {module.rpartition('.')[2]}"
        for state, done in (("✓ done", True), ("· open", False)):
            if names := [each.name for each in group if (each.name in saved.parts) == done]:
                print(f"{title:<16} {state}  {', '.join(names)}")
                title = ""
    for name, cause in saved.broken.items():
        print(f"{name} is open because your saved answer no longer loads ({cause}).")
    core = core_exercises()
    if still_open := [name for name in core if name not in saved.parts]:
        following = f"{still_open[0]}, in notebook {exercises()[still_open[0]].stage}"
    else:
        following = "make it your own repository, with `gptcourse export DIR`"
    print(f"\n{len(core) - len(still_open)} of {len(core)} done. Next: {following}.")
