import linecache
from uuid import uuid4

import pytest

SETUP = """\
import math
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from gptcourse.tutor import check
from gptcourse.work import mine
"""


@pytest.fixture(params=["cells", "file"])
def run(request, tmp_path):
    """Runs cells after the usual imports, as IPython does or joined into a .py file."""

    def run(*cells):
        names = {"__name__": "__main__"}
        if request.param == "file":
            path = tmp_path / f"{uuid4().hex}.py"
            path.write_text("\n".join([SETUP, *cells]), encoding="utf-8")
            exec(compile(path.read_bytes(), str(path), "exec"), names)
            return names
        for cell in (SETUP, *cells):
            name = f"/kernel/{uuid4().hex}.py"
            linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
            names.setdefault("_ih", []).append(cell)
            exec(compile(cell, name, "exec"), names)
        return names

    return run
