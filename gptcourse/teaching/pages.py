"""Running a notebook, and rendering it as a page that needs no kernel."""

from collections.abc import Iterator
from copy import deepcopy
from html import escape
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter
from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_output

from gptcourse.errors import CourseError

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"


def execute(notebook: NotebookNode, path: Path) -> None:
    """Fills in the outputs, as if the notebook had been opened at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        NotebookClient(notebook, record_timing=False).execute(cwd=str(path.parent))
    except CellExecutionError as error:
        raise CourseError(f"{path.name} stopped at {error.ename}: {error.evalue}") from error


def as_page(notebook: NotebookNode, title: str) -> str:
    """HTML in which each widget is a still of its state when the notebook ended."""
    notebook = deepcopy(notebook)
    widgets = notebook.metadata.pop("widgets", {}).get(WIDGET_STATE, {}).get("state", {})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(without_widgets(cell.outputs, widgets))
    page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": title}})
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
