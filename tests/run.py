"""What `make test` does, on any system: lint, types, pytest, then every notebook twice.

Name some steps to run only those, as in `python tests/run.py lint notebooks`.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gptcourse.lessons.hub import gpt2_file
from gptcourse.teaching.notebooks import lesson_names
from gptcourse.text import embedded_text

CHECKOUT = Path(__file__).resolve().parents[1]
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


def strict_lessons():
    """In order, so that notebook 7 finds notebook 6's run. Offline, those that can pass."""
    names = lesson_names(CHECKOUT)
    if gpt2_file("merges.txt") and gpt2_file("model.safetensors"):
        return names
    online = [n for n in names if b"gpt2_file" in (CHECKOUT / "notebooks" / n).read_bytes()]
    print(f"So these run untouched only, and not worked: {', '.join(online)}", flush=True)
    return [name for name in names if name not in online]


def notebooks():
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        scratch = Path(temporary)
        (scratch / "text.txt").write_text(embedded_text(), encoding="utf-8")
        python("gptcourse worked", scratch / "worked").check_returncode()

        def nbval(folder, strict):
            finished = python(
                NBVAL,
                *(strict_lessons() if strict == "1" else lesson_names(CHECKOUT)),
                folder=folder,
                capture=True,
                GPTCOURSE_QUICK="1",
                GPTCOURSE_STRICT=strict,
                GPTCOURSE_TEXT=str(scratch / "text.txt"),
                GPTCOURSE_WORK=str(scratch / f"saved-by-{folder.name}"),
            )
            os.write(sys.stdout.fileno(), f"-- {folder.name}\n".encode() + finished.stdout)
            return finished

        return list(pool.map(nbval, [CHECKOUT / "notebooks", scratch / "worked"], ["0", "1"]))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (lint, types, pytest, notebooks)}
    chosen = sys.argv[1:] or list(steps)
    if not set(chosen) <= set(steps):
        sys.exit(f"The steps are: {', '.join(steps)}.")
    failed = []
    for name in chosen:
        print(f"== {name}", flush=True)
        if any(process.returncode for process in steps[name]()):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
