"""A sentence cut into byte pair tokens."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import ipywidgets as widgets
from IPython.display import HTML, display

from gptcourse.views.characters import as_typed, text_box, tiles
from gptcourse.views.output import explore, verbatim
from gptcourse.views.style import visible
from solutions.extras.bpe import Merges, token_bytes


def spelt(token: bytes) -> str:
    """The token's characters, with a byte in hexadecimal where it holds only part of one."""
    return visible(token.decode(errors="backslashreplace"))


def token_tiles(ids: Iterable[int], table: list[bytes]) -> str:
    return tiles((spelt(table[token]), str(token)) for token in ids)


def show_tokens(ids: Iterable[int], table: list[bytes]) -> None:
    """Each token above its id. `table` comes from `token_bytes`."""
    display(HTML(token_tiles(ids, table)))


def explore_merges(make_tokenizer: Any, learned: Merges, phrase: str) -> None:
    """Type a sentence, and see its tokens after the first so many merges."""
    table, pairs = token_bytes(learned), list(learned)

    def draw(text: str, merges: int) -> str:
        text = as_typed(text)
        ids = make_tokenizer(dict(islice(learned.items(), merges))).encode(text)
        summary = f"{len(text)} characters, {len(text.encode())} bytes, {len(ids)} tokens"
        if merges:
            first, second = (spelt(table[half]) for half in pairs[merges - 1])
            summary += f". Merge {merges} joined {first} and {second}"
        return token_tiles(ids, table) + verbatim(summary)

    slider = widgets.IntSlider(len(learned) // 5, min=0, max=len(learned))
    explore(draw, text=text_box(phrase), merges=slider)
    slider.continuous_update = True
