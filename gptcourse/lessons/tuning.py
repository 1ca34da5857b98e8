"""The fine-tuning notebook's bookkeeping. Under test, everything is cut very short."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.conversations import Conversation, hold_out, read_conversations
from gptcourse.assistant.examples import Example
from gptcourse.assistant.loading import Pretrained
from gptcourse.assistant.loop import Loss
from gptcourse.assistant.saving import save_assistant
from gptcourse.assistant.watching import watch_tuning
from gptcourse.errors import CourseError
from gptcourse.lessons.instructions import load_instructions
from gptcourse.settings import find_path, quick, work_folder


def load_conversations(
    path: str | Path | None = None, encoding: str | None = None
) -> tuple[list[Conversation], list[Conversation]]:
    """Those to train on and those held out, from your file or else from the course's."""
    found = load_instructions() if path is None else read_conversations(find_path(path), encoding)
    return hold_out(found[:3] if quick() else found)


def fine_tune(
    model: Any,
    examples: list[Example],
    loss: Loss,
    passes: int,
    seconds: float,
    whole: bool = False,
) -> list[float]:
    """Runs the loop of `gptcourse tune`, and returns each step's loss.

    The stop button ends the run early. If only a `whole` run is of use, it ends the cell too.
    """
    with redirect_stderr(sys.stdout):  # a notebook shows standard error in red
        outcome = watch_tuning(model, examples, seconds, passes, loss)
    if whole and outcome.interrupted:
        raise CourseError("Only whole runs can be compared. Run this cell again, or skip it.")
    return outcome.losses


def show_answers(assistant: Pretrained, questions: Sequence[str], max_tokens: int = 40) -> None:
    """The likeliest answer to each question, and whether the model ended it itself."""
    stopped, max_tokens = 0, 2 if quick() else max_tokens
    questions = questions[:1] if quick() else questions
    for question in questions:
        chat = Chat(assistant, max_tokens=max_tokens)
        answer = "".join(chat.reply(question))
        stopped += chat.stopped
        print(f"Q: {question!r}\nA: {answer!r}{'' if chat.stopped else ' ... (cut off)'}\n")
    print(f"{stopped} of {len(questions)} stopped by themselves within {max_tokens} tokens.")


def keep_assistant(assistant: Pretrained) -> None:
    """Saves it in the work folder, beside any that were saved before."""
    folder = save_assistant(assistant, work_folder() / "assistant")
    print(f'Saved. To talk to it in a terminal: gptcourse chat "{folder}"')
