"""From a run to its page."""

import base64
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gptcourse.errors import CourseError
from gptcourse.files import require_vacant, write_atomically
from gptcourse.page import runtime
from gptcourse.page.curve import curve
from gptcourse.runs import Run
from gptcourse.settings import as_path, work_folder
from gptcourse.showing import candidates, facts_of, open_run, origin, titled
from gptcourse.work import load_source
from gptcourse.work.assembly import assemble
from gptcourse.work.authorship import authors_of
from gptcourse.work.parts import saved_parts

SIGNATURE = '<meta name="generator" content="gptcourse page">'


def page(
    out: str | Path | None = None, run: str | Path | None = None, title: str | None = None
) -> None:
    """Writes the page of `run`, or else of the best run. Replaces no file but an earlier page.

    `title` is what the page calls the text, in place of its file's name.
    """
    out = (work_folder() / "page.html" if out is None else as_path(out)).resolve()
    require_replaceable(out)
    folder = run or next(iter(candidates()), None)
    if folder is None:
        raise CourseError("There is no run yet. Train in notebook 6, or with `gptcourse train`.")
    shown = open_run(folder)
    write_atomically(out, html(titled(shown, title)))
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). Open it in a browser.")
    print(origin(shown))


def require_replaceable(out: Path) -> None:
    if out.is_dir():
        raise CourseError(f"{out} is a folder. Name a file, such as {out / 'page.html'}.")
    if out.exists():
        with out.open("rb") as file:
            if SIGNATURE.encode() in file.read(500):
                return
    require_vacant(out)


def html(run: Run) -> bytes:
    from gptcourse.page.graph import (
        to_graph,
    )  # ONNX is slow to import, and most notebooks need none

    record, vocab_size = run.record, len(run.record.vocabulary)
    graph = to_graph(run.model, vocab_size)
    own, given = authors(run)
    templates = Environment(
        loader=PackageLoader("gptcourse", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    templates.filters["commas"] = "{:,}".format
    filled = templates.get_template("page.html").render(
        signature=Markup(SIGNATURE),
        cdn=runtime.CDN,
        facts=facts_of(run),
        curve=curve(record.history, record.baselines.bigram if record.baselines else None),
        own=own,
        given=given,
        example=example(run),
        dials=[
            ("temperature", "Temperature", "Higher takes more risks", 0, 2, 0.05, 0.8),
            ("top_k", "Top-k", "How many it chooses among", 1, vocab_size, 1, vocab_size),
            ("tokens", "Length", "Characters to write", 50, 2000, 50, 400),
        ],
        data={
            "vocabulary": list(record.vocabulary),
            "blockSize": run.model.block_size,
            "shortest": graph.shortest,
            "layers": record.config["n_layer"],
            "heads": record.config["n_head"],
            "runtime": runtime.FILES,
        },
        graph=base64.b64encode(graph.onnx).decode(),
    )
    return filled.encode("utf-8", "replace")  # a file's name need not be valid Unicode


def example(run: Run) -> str:
    """A prompt to open on: a short word that the model wrote, since the text stays private."""
    words = re.findall(r"\b[^\W\d_]{3,8}\b", run.after)
    repeated = [word for word in words if words.count(word) > 1]  # and so probably a real word
    return max(repeated or words, key=lambda w: (w[0].isupper(), words.count(w)), default="")


def authors(run: Run) -> tuple[list[str], list[str]]:
    if run.record.model == "fast":
        return [], ["FastGPT"]
    source = (
        load_source(run.record.source).__source__ if run.record.source else assemble({}).source()
    )
    return authors_of(source, saved_parts().parts)
