"""From a file of examples to conversations, of which some are held out."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gptcourse.assistant.rows import BadRow, field_names, read_rows
from gptcourse.errors import CourseError
from gptcourse.settings import as_path

Conversation = list[dict[str, str]]

ROLES = ("system", "user", "assistant")
MOST_BAD_ROWS = 10  # that one message names
MOST_HELD_OUT = 100
MOST_HELD_OUT_CHARACTERS = 16_000  # so that measuring takes seconds, however long the examples
LONG_PROMPT = 2_000  # characters. Its answer may be cut off, and leave nothing to measure


def read_conversations(path: str | Path, encoding: str | None = None) -> list[Conversation]:
    """Rows of `messages`, or of a question and its answer. Each ends in an answer."""
    path = as_path(path)
    conversations, bad = [], []
    for line, row in read_rows(path, encoding):
        try:
            conversations.append(as_conversation(row))
        except BadRow as error:
            bad.append((line, error))
            if len(bad) > MOST_BAD_ROWS:
                break
    if bad:
        (line, cause), *others = bad[:MOST_BAD_ROWS]
        lines = ", ".join(str(line) for line, _ in others) + " and more" * (
            len(bad) > MOST_BAD_ROWS
        )
        also = f" Also look at line{'s' * (len(others) > 1)} {lines}." if others else ""
        raise CourseError(f"{path}, line {line}: {cause}{also}")
    if not conversations:
        raise CourseError(f"{path} holds no examples.")
    return conversations


def as_conversation(row: Any) -> Conversation:
    if isinstance(row, BadRow):
        raise row
    if isinstance(row, dict) and "messages" in row:
        messages = list(checked(row["messages"]))
    elif isinstance(row, dict) and (names := field_names(row)):
        messages = exchange(row, *names)
    else:
        found = json.dumps(list(row) if isinstance(row, dict) else row, ensure_ascii=False)
        raise BadRow(
            'a row needs "messages", or a pair such as "question" and "answer" or "instruction" '
            f'and "output", not {found[:60]}.'
        )
    if not (turns := answer_turns(messages)):
        raise BadRow("there is nothing to learn: no assistant's message follows a user's.")
    return messages[: turns[-1] + 1]


def exchange(row: dict[str, Any], asking: list[str], answering: str) -> Conversation:
    halves = row[asking[0]], row[answering]
    if asking == ["prompt"] and all(isinstance(half, list) for half in halves):  # of messages
        return list(checked(halves[0] + halves[1]))
    question = "\n\n".join(filter(None, (text_of(row, name) for name in asking)))
    answer = text_of(row, answering)
    for text, name in ((question, asking[0]), (answer, answering)):
        if not text.strip():
            raise BadRow(f'"{name}" is missing or empty.')
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def checked(messages: Any) -> Iterator[dict[str, str]]:
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise BadRow('"messages" should be a list of objects, each with "role" and "content".')
    for number, message in enumerate(messages, start=1):
        role, content = message.get("role"), text_of(message, "content")
        if role not in ROLES:
            raise BadRow(f'message {number} needs a "role" of {", ".join(ROLES)}, not {role!r}.')
        if content.strip():
            yield {"role": role, "content": content}
        elif role != "system":
            raise BadRow(f'the "content" of message {number} is missing or empty.')


def text_of(row: dict[str, Any], key: str) -> str:
    """A field as text. A number or an object, such as a structured answer, is written as JSON."""
    value = row.get(key)
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if key == "content" and isinstance(value, list):  # in parts, as chat services log it
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in value):
            raise BadRow('a "content" has a part that is not text.')
        value = "".join(part["text"] for part in value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if re.search("[\ud800-\udfff]", text):
        raise BadRow(f'"{key}" holds half of a character, such as an emoji that was cut in two.')
    return text


def answer_turns(messages: Conversation) -> list[int]:
    """Where the assistant answers. A greeting before the user has spoken is not an answer."""
    roles = [message["role"] for message in messages]
    return [i for i, role in enumerate(roles) if role == "assistant" and "user" in roles[:i]]


def hold_out(conversations: list[Conversation]) -> tuple[list[Conversation], list[Conversation]]:
    """Those to train on, and up to a tenth to measure on. No prompt is in both."""
    by_prompt: dict[str, list[Conversation]] = {}
    for conversation in conversations:
        by_prompt.setdefault(json.dumps(conversation[:-1]), []).append(conversation)
    if len(by_prompt) < 2:
        raise CourseError("Tuning needs at least two different questions, since one is held out.")
    prompts = list(by_prompt)
    random.Random(0).shuffle(prompts)
    prompts.sort(key=lambda prompt: len(prompt) < LONG_PROMPT)  # held out from the end
    groups = [by_prompt[prompt] for prompt in prompts]
    most, characters = min(max(len(groups) // 10, 1), MOST_HELD_OUT), 0
    held_out: list[Conversation] = []
    while len(held_out) < most and characters < MOST_HELD_OUT_CHARACTERS:
        held_out.append(groups.pop()[0])
        characters += sum(len(message["content"]) for message in held_out[-1])
    return [conversation for group in groups for conversation in group], held_out
