"""Pictures of a text: its characters, its ids, its windows and its pairs."""

import html
from collections import Counter
from collections.abc import Iterable

import ipywidgets as widgets
from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.errors import CourseError
from gptcourse.quotes import fit_quotes
from gptcourse.views.charts import draw_bars, heatmaps
from gptcourse.views.output import explore, show, verbatim
from gptcourse.views.style import styled, visible
from solutions.tokenizer import CharTokenizer


def encode_typed(tokenizer: CharTokenizer, typed: str) -> list[int]:
    """The ids of what was typed into a widget, or a message for the widget to show."""
    if not typed:
        raise CourseError("Type some text in the box, then press Enter.")
    known = tokenizer.decode(list(range(tokenizer.vocab_size)))
    typed = fit_quotes(typed, known)
    if unknown := sorted(set(typed) - set(known)):
        listed = "  ".join(map(visible, unknown))
        raise CourseError(f"Not in your text, and so without an id: {listed}")
    return [int(i) for i in tokenizer.encode(typed)]


def text_box(text: str) -> widgets.Text:
    """A one-line box can't hold a newline, so ↵ stands for one: see `as_typed`."""
    return widgets.Text(text.replace("\n", "↵"))


def as_typed(value: str) -> str:
    return value.replace("↵", "\n")


def tiles(columns: Iterable[tuple[str, str]]) -> str:
    """HTML for a row of tiles, each with one string above another."""
    style = "display:inline-block;text-align:center;line-height:1.5;min-width:1.6em;margin:2px;"
    style += "padding:2px 4px;border-radius:4px;background:#0072B233"
    return "".join(
        f'<span style="{style}"><b>{html.escape(above)}</b><br>{html.escape(below)}</span>'
        for above, below in columns
    )


@styled
def plot_frequencies(text: str) -> None:
    """The share of the text that each of its commonest characters takes."""
    counts = Counter(text)
    chars, totals = zip(*counts.most_common(40), strict=True)
    figure = Figure(figsize=(8, 2.8))
    share = sum(totals[:10]) / len(text)
    figure.suptitle(f"The commonest 10 of {len(counts):,} characters are {share:.0%} of the text")
    axes = figure.add_subplot(ylabel="% of the text")
    draw_bars(axes, chars, [100 * total / len(text) for total in totals])
    show(figure)


def explore_ids(tokenizer: CharTokenizer, phrase: str) -> None:
    """Type text and see its ids, then shift every id and see what they decode to."""

    def draw(text: str, shift: int) -> str:
        ids = [(i + shift) % tokenizer.vocab_size for i in encode_typed(tokenizer, as_typed(text))]
        row = tiles((visible(tokenizer.decode([i])), str(i)) for i in ids)
        return row + verbatim(f"decodes to: {tokenizer.decode(ids)!r}")

    box = text_box(phrase)
    explore(draw, text=box, shift=widgets.IntSlider(0, min=0, max=10))
    box.continuous_update = True


def explore_window(tokenizer: CharTokenizer, data: Tensor) -> None:
    """Slide a window along the text, and see its inputs above its targets."""

    def draw(start: int, block_size: int) -> str:
        chars = visible_chars(tokenizer, data[start : start + block_size + 1])
        row = tiles(zip(chars, chars[1:], strict=False))
        return row + verbatim(f"x above, y below. Questions in this window: {block_size}")

    explore(
        draw,
        start=widgets.IntSlider(0, min=0, max=min(200, len(data) - 25)),
        block_size=widgets.IntSlider(8, min=1, max=24),
    )


def visible_chars(tokenizer: CharTokenizer, ids: Tensor) -> list[str]:
    return [visible(char) for char in tokenizer.decode(ids.tolist())]


def plot_bigram_tables(tables: dict[str, Tensor], tokenizer: CharTokenizer, data: Tensor) -> None:
    """Tables of next-character probabilities, cut down to the commonest characters."""
    common = data.bincount().argsort(descending=True)[:20].sort().values
    panels = {name: table.detach()[common][:, common] for name, table in tables.items()}
    top = round(max(panel.max().item() for panel in panels.values()), 2)
    title = f"What follows what, among the {len(common)} commonest characters"
    labels = tokenizer.decode(common.tolist())
    show(heatmaps(title, panels, labels, "after this character", "comes this one", top, False))
