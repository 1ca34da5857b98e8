"""A keyboard's quotation marks are seldom those of a book, and a phone's are not a play's."""

import re
from collections.abc import Container

# Opening, closing, straight. page/writing.js has the same rule.
QUOTES = (("‘", "’", "'"), ("“", "”", '"'))


def fit_quotes(typed: str, known: Container[str]) -> str:
    """Replaces each quotation mark that is not `known` with a form of it that is."""

    def fit(found: re.Match[str]) -> str:
        mark, before = found[0], typed[found.start() - 1] if found.start() else " "
        opening, closing, straight = next(forms for forms in QUOTES if mark in forms)
        curly = opening if before.isspace() or before in "([" else closing
        return next((form for form in (mark, straight, curly) if form in known), mark)

    return re.sub("|".join(mark for forms in QUOTES for mark in forms), fit, typed)
