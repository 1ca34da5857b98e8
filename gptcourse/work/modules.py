"""Code as live objects: a module from its source text, and an exercise's reference answer."""

import linecache
import sys
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

from gptcourse.catalog import exercises

PREFIX = "my_code_"
serial_numbers = count(1)


def reference(name: str) -> Any:
    return getattr(import_module(exercises()[name].module), name)


def run_source(source: str) -> ModuleType:
    """A fresh module, which tracebacks, `inspect` and `pickle` can find."""
    module = ModuleType(f"{PREFIX}{next(serial_numbers)}")
    filename = f"{module.__name__}.py"
    vars(module).update(__source__=source, __file__=filename)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    exec(compile(source, filename, "exec"), vars(module))
    return module
