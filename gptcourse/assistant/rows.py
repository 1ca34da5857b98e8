"""The rows of a JSON or CSV file of examples, each with the line on which it starts."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gptcourse.errors import CourseError
from gptcourse.text.decoding import NotText, decode

# What a column or a key may be called. Where a row has several, the first of these counts.
QUESTIONS = ("instruction", "question", "prompt", "input", "user")
DETAILS = ("input", "context")
ANSWERS = ("output", "answer", "response", "completion", "assistant")
# What stands between the rows of JSON Lines, of a JSON list, and of files that were joined.
BETWEEN_ROWS = re.compile(r"[\s,\[\]\ufeff]*")


class BadRow(ValueError):
    """Its message follows "FILE, line N: "."""


def read_rows(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """A row that can't be parsed comes as a `BadRow`, so that the later ones are still seen."""
    try:
        decoded = decode(path, encoding)
    except OSError as error:
        raise CourseError(f"{path.absolute()} can't be read: {error.strerror}.") from None
    except NotText:
        raise CourseError(
            f'{path} is neither CSV nor JSON. In a spreadsheet program, save it as "CSV UTF-8".'
        ) from None
    for note in decoded.notes:
        print(note)
    is_json = path.suffix.lower().startswith(".json") or decoded.text.lstrip()[:1] in "[{"
    return json_rows(decoded.text) if is_json else table_rows(decoded.text)


def field_names(names: Collection[str]) -> tuple[list[str], str] | None:
    """Which of these hold the user's message, in order, and which holds the answer."""
    plain = {name.strip().lower(): name for name in names}
    questions, details, answers = (
        [plain[name] for name in kind if name in plain] for kind in (QUESTIONS, DETAILS, ANSWERS)
    )
    if not questions or not answers:
        return None
    return list(dict.fromkeys([questions[0], *details])), answers[0]


def json_rows(text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, counted, end = json.JSONDecoder(strict=False), 1, 0, 0
    while (gap := BETWEEN_ROWS.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            row, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            read = " ".join(text[start : error.pos].split())[-30:]
            where = f"after `{read}`" if read else "from its start"
            row = BadRow(f"this row is not valid JSON {where} ({error.msg.removesuffix(' at')}).")
            indent = text[text.rfind("\n", 0, start) + 1 : start]
            end = text.find(f"\n{indent}{{", start)  # the next row begins as this one did
        yield line, row
        if end < 0:
            return


def table_rows(text: str) -> Iterator[tuple[int, Any]]:
    """The separator is the one that splits the first row into headings that mean something."""
    for separator in ",;\t":
        records = filled_records(text, separator)
        line, headings = next(records, (1, []))
        if isinstance(headings, list) and (names := field_names(headings)):
            break
    else:
        first = text.lstrip().partition("\n")[0][:60]
        yield line, BadRow(f'the first row needs headings, "question" and "answer", not {first!r}.')
        return
    used = [*names[0], names[1]]
    if twice := [name for name in used if headings.count(name) > 1]:
        yield line, BadRow(f'two columns are called "{twice[0]}".')
    for line, cells in records:
        if isinstance(cells, BadRow):
            yield line, cells
        elif any(cell.strip() for cell in cells[len(headings) :]):
            advice = f"Put quotes around a cell that holds {separator!r}."
            yield line, BadRow(f"this row has more cells than there are headings. {advice}")
        else:
            row = dict(zip(headings, cells, strict=False))
            yield line, {name: row.get(name, "").strip() for name in used}


def filled_records(text: str, separator: str) -> Iterator[tuple[int, list[str] | BadRow]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        yield line, BadRow(f"this row is not valid CSV ({error}). Is a quotation mark missing?")
