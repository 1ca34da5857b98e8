"""What a learner should know about a text before training on it."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise, takewhile

from gptcourse.text.characters import character_counts, training_length
from gptcourse.text.choice import encodings_read
from gptcourse.text.measures import share_inside_runs

RARE = 5
REPEATED_RUN = 50
SEARCHED = 200_000  # characters that are searched for repeats, and for sorted lines


def describe_text(text: str) -> None:
    """Prints the text's size and vocabulary, and whatever could make its losses misleading."""
    cut, counts = training_length(text), character_counts(text)
    rare = sorted((char for char in counts if counts[char] < RARE), key=counts.__getitem__)
    invisible = [char for char in counts if char != "\n" and not char.isprintable()]
    repeated, unseen = against_training(text)
    rows = {
        "Size": f"{len(text):,} characters: {cut:,} for training, "
        f"{len(text) - cut:,} for validation",
        "Encoding": encodings_read.get(hash(text), "not read from a file"),
        "Vocabulary": f"{len(counts):,} distinct characters",
        f"Rare (under {RARE} uses)": listing(rare),
        "Invisible": listing(invisible),
        "Only in validation": listing(unseen),
        "Repeated": f"{repeated:.1%} of the validation text is in the training text too "
        f"(in runs of {REPEATED_RUN} or more)",
    }
    for label, value in rows.items():
        print(f"{label:<21}{value}")
    for finding in findings(text):
        print(finding)


def findings(text: str) -> list[str]:
    """A sentence or two for each thing that makes the text's validation loss misleading."""
    repeated, unseen = against_training(text)
    found = []
    if repeated > 0.2:
        found.append(
            f"{repeated:.0%} of the validation text is also training text. That rewards "
            "memorising, so the validation loss will look better than it is."
        )
    if is_sorted_list(text[-SEARCHED:]):
        found.append(
            "The lines are sorted, so a model can copy the start of each from the line before, "
            "and the validation loss will look better than it is. Shuffle the lines."
        )
    if unseen:
        found.append(
            "Some characters occur only in the validation text. The model never trains on them, "
            f"so they raise the validation loss ({listing(unseen)})."
        )
    return found


@lru_cache(maxsize=1)
def against_training(text: str) -> tuple[float, list[str]]:
    """The share of the validation text that repeats training text, and its new characters."""
    cut = training_length(text)
    train, val = text[:cut], text[cut:]
    unseen = character_counts(val).keys() - character_counts(train).keys()
    return share_inside_runs(train, val[:SEARCHED], REPEATED_RUN), sorted(unseen)


def is_sorted_list(text: str) -> bool:
    """Whether the lines are nearly all in order, up or down, and that gives much of them away."""
    lines = filter(str.strip, text.casefold().splitlines())
    pairs = [(first, second) for first, second in pairwise(lines) if first != second]
    rising = sum(first < second for first, second in pairs)
    in_order = max(rising, len(pairs) - rising)
    given_away = sum(sum(takewhile(bool, map(str.__eq__, *pair))) for pair in pairs)
    return len(pairs) >= 30 and in_order > 0.9 * len(pairs) and given_away > 0.05 * len(text)


def listing(chars: Iterable[str], most: int = 12) -> str:
    names = [legible(char) for char in chars]
    more = " ..." if len(names) > most else ""
    return f"{len(names):,}:  {'  '.join(names[:most])}{more}" if names else "none"


def legible(char: str) -> str:
    if char.isprintable() and char != " " and not unicodedata.combining(char):
        return char
    name = {"\t": "tab", "\n": "newline"}.get(char) or unicodedata.name(char, "").lower()
    return f"<{name or f'U+{ord(char):04X}'}>"
