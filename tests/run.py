"""What `make test` does, on any system: lint, types, pytest, then every notebook twice.

Name some steps to run only those, as in `python tests/run.py lint notebooks`. `checks` and
`worked` are parts of the last two, for the environment that has Colab's versions.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gptcourse.lessons.hub import gpt2_file, smollm
from gptcourse.syllabus import lesson_names
from gptcourse.text import embedded_text

CHECKOUT = Path(__file__).resolve().parents[1]
OF_CHECKS_WIDGETS_AND_SAVING = "tests/checks", "tests/test_tutor.py", "tests/lessons", "tests/work"
NBVAL = "pytest -q --nbval-lax --nbval-current-env --nbval-cell-timeout=300 -p no:cacheprovider"


def python(module, *arguments, folder=CHECKOUT, capture=False, **variables):
    """Runs `python -m`, on one thread: two such processes share two cores better than one."""
    inherited = {name: value for name, value in os.environ.items() if "GPTCOURSE" not in name}
    return subprocess.run(
        [sys.executable, "-m", *module.split(), *arguments],
        cwd=folder,
        env={**inherited, "OMP_NUM_THREADS": "1", **variables},
        stdout=subprocess.PIPE if capture else None,
        stderr=subprocess.STDOUT if capture else None,
    )


def lint():
    return [python("ruff check"), python("ruff format --check")]


def types():
    return [python("mypy")]


def pytest():
    return [python("pytest -q -n 2 --dist loadfile")]


def checks():
    return [python("pytest -q -n 2 --dist loadfile", *OF_CHECKS_WIDGETS_AND_SAVING)]


def strict_lessons():
    """In order, so that notebook 7 finds notebook 6's run. Offline, those that can pass."""
    at_hand = {
        b"gpt2_file(": gpt2_file("merges.txt") and gpt2_file("model.safetensors"),
        b"smollm(": bool(smollm()) and bool(smollm(instruct=True)),
    }
    names = []
    for name in lesson_names(CHECKOUT):
        source = (CHECKOUT / "notebooks" / name).read_bytes()
        if all(found or call not in source for call, found in at_hand.items()):
            names.append(name)
        else:
            print(f"So {name} runs untouched only, and not worked.", flush=True)
    return names


def notebooks(untouched=True):
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        scratch = Path(temporary)
        (scratch / "text.txt").write_text(embedded_text(), encoding="utf-8")
        python("gptcourse worked", scratch / "worked").check_returncode()

        def nbval(folder, names):
            finished = python(
                NBVAL,
                *names,
                folder=folder,
                capture=True,
                GPTCOURSE_QUICK="1",
                GPTCOURSE_STRICT="1" if folder.name == "worked" else "0",
                GPTCOURSE_TEXT=str(scratch / "text.txt"),
                GPTCOURSE_WORK=str(scratch / f"saved-by-{folder.name}"),
            )
            os.write(sys.stdout.fileno(), f"-- {folder.name}\n".encode() + finished.stdout)
            return finished

        passes = {scratch / "worked": strict_lessons()}
        if untouched:
            passes[CHECKOUT / "notebooks"] = lesson_names(CHECKOUT)
        return list(pool.map(nbval, passes, passes.values()))


def worked():
    return notebooks(untouched=False)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (lint, types, pytest, notebooks, checks, worked)}
    chosen = sys.argv[1:] or ["lint", "types", "pytest", "notebooks"]
    if not set(chosen) <= set(steps):
        sys.exit(f"The steps are: {', '.join(steps)}.")
    failed = []
    for name in chosen:
        print(f"== {name}", flush=True)
        if any(process.returncode for process in steps[name]()):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
