"""Running a notebook, and rendering it as a page that needs no kernel."""

import os
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from html import escape
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert import HTMLExporter
from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_output

from gptcourse.errors import CourseError
from gptcourse.teaching.pictures import embed_pictures

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
LESSON_LINK = re.compile(r"(\]\([^():\s]+)\.ipynb\b")


def execute(
    notebook: NotebookNode, path: Path, environment: Mapping[str, str] = os.environ
) -> None:
    """Fills in the outputs, as if the notebook had been opened at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    client = NotebookClient(notebook, record_timing=False, shutdown_kernel="immediate")
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]  # it warns of TCP at every start
    try:
        # Cell by cell, because `client.execute` turns Ctrl-C into an error of the kernel's.
        with client.setup_kernel(cwd=str(path.parent), env=dict(environment)):
            for index, cell in enumerate(notebook.cells):
                client.execute_cell(cell, index, client.code_cells_executed + 1)
            client.set_widgets_metadata()
            client.shutdown_kernel = "graceful"  # which a busy kernel answers with a traceback
    except CellExecutionError as error:
        raise CourseError(f"{path.name} stopped at {error.ename}: {error.evalue}") from error
    except DeadKernelError as error:
        raise CourseError(f"{path.name} stopped, because its kernel died.") from error


def as_page(notebook: NotebookNode, path: Path) -> str:
    """HTML that holds the pictures beside `path`, and a still of each widget's last state."""
    notebook = deepcopy(notebook)
    widgets = notebook.metadata.pop("widgets", {}).get(WIDGET_STATE, {}).get("state", {})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(without_widgets(cell.outputs, widgets))
        else:
            cell.source = LESSON_LINK.sub(r"\1.html", cell.source)
    embed_pictures(notebook, path.parent, keep_svg=True)
    page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": path.stem}})
    return page


def without_widgets(outputs: list[Any], widgets: dict[str, Any]) -> Iterator[NotebookNode]:
    for output in outputs:
        if view := output.get("data", {}).get(WIDGET_VIEW):
            yield from still(view["model_id"], widgets)
        else:
            yield from_dict(output)


def still(model_id: str, widgets: dict[str, Any]) -> Iterator[NotebookNode]:
    """What a widget shows, as ordinary outputs. A control becomes its label and its value."""
    state = widgets[model_id]["state"]
    for child in state.get("children", []):
        yield from still(child.removeprefix("IPY_MODEL_"), widgets)
    yield from without_widgets(state.get("outputs", []), widgets)
    if state["_model_name"] == "HTMLModel":
        yield new_output("display_data", {"text/html": state["value"]})
    elif state.get("description") and ("value" in state or "index" in state):
        value = state["value"] if "value" in state else state["_options_labels"][state["index"]]
        label, value = escape(state["description"].rstrip(":")), escape(str(value))
        yield new_output("display_data", {"text/html": f"{label}: <code>{value}</code>"})
