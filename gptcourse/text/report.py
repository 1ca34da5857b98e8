"""What a learner should know about a text before training on it."""

import unicodedata
from collections.abc import Iterable

from gptcourse.text.choice import encodings_read
from gptcourse.text.measures import character_counts, share_inside_runs

RARE = 5
REPEATED_RUN = 50
REPEATS_SEARCHED = 200_000  # characters of validation text


def describe_text(text: str) -> None:
    """Prints the text's size and vocabulary, and whatever could make its losses misleading."""
    cut = int(0.9 * len(text))
    train, val = text[:cut], text[cut:]
    counts, in_training = character_counts(text), character_counts(train)
    rare = sorted((char for char in counts if counts[char] < RARE), key=counts.__getitem__)
    invisible = [char for char in counts if char != "\n" and not char.isprintable()]
    repeated = share_inside_runs(train, val[:REPEATS_SEARCHED], REPEATED_RUN)
    rows = {
        "Size": f"{len(text):,} characters: {cut:,} for training, {len(val):,} for validation",
        "Encoding": encodings_read.get(hash(text), "not read from a file"),
        "Vocabulary": f"{len(counts):,} distinct characters",
        f"Rare (under {RARE} uses)": listing(rare),
        "Invisible": listing(invisible),
        "Only in validation": listing(char for char in counts if char not in in_training),
        "Repeated": f"{repeated:.1%} of the validation text is in the training text too "
        f"(in runs of {REPEATED_RUN} or more)",
    }
    for label, value in rows.items():
        print(f"{label:<21}{value}")
    if repeated > 0.2:
        print("So much repetition rewards memorising: validation loss will look better than it is.")


def listing(chars: Iterable[str], most: int = 12) -> str:
    names = [legible(char) for char in chars]
    more = " ..." if len(names) > most else ""
    return f"{len(names):,}:  {'  '.join(names[:most])}{more}" if names else "none"


def legible(char: str) -> str:
    if char.isprintable() and char != " " and not unicodedata.combining(char):
        return char
    name = {"\t": "tab", "\n": "newline"}.get(char) or unicodedata.name(char, "").lower()
    return f"<{name or f'U+{ord(char):04X}'}>"
