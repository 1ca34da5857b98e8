"""`gptcourse chat`: a conversation with a Llama. Only the answers go to standard output."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

import torch

from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.loading import INSTRUCT, load
from gptcourse.assistant.speed import speed_up
from gptcourse.commands.piping import until_the_reader_leaves
from gptcourse.errors import CourseError
from gptcourse.runs import pick_device
from gptcourse.runs.options import number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        default=INSTRUCT,
        metavar="DIR",
        help=f"a folder that `tune` wrote, or a name on the hub ({INSTRUCT})",
    )
    add("--prompt", metavar="S", help="answer this one message, and exit")
    add("--system", metavar="S", help="a system message, in place of the model's own")
    add(
        "--temperature",
        type=number(float, 0),
        default=0.2,
        metavar="T",
        help="higher is more varied, and 0 always takes the likeliest token (0.2)",
    )
    add("--tokens", type=number(int, 1), default=512, metavar="N", help="the longest answer (512)")
    add("--seed", type=number(int, 0), metavar="N", help="the same seed gives the same answers")
    add("--fp32", action="store_true", help="never round the weights to 8 bits; slower")
    add("--device", default="cpu", help="cpu, cuda, mps, ... (cpu)")


def run(arguments: argparse.Namespace) -> None:
    if arguments.prompt is not None and not arguments.prompt.strip():
        raise CourseError("The prompt is empty. Leave --prompt out to have a conversation.")
    device, pretrained = pick_device(arguments.device), load(arguments.folder)
    system = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    # A base model, or a template that takes no system message, fails here and not at every turn.
    pretrained.tokenizer.encode_chat([*system, {"role": "user", "content": "Hello"}])
    pretrained.model.to(device)
    if not arguments.fp32:
        speed_up(pretrained.model)
    torch.manual_seed(torch.seed() if arguments.seed is None else arguments.seed)
    chat = Chat(pretrained, arguments.temperature, max_tokens=arguments.tokens, history=system)
    with until_the_reader_leaves():
        if arguments.prompt is None:
            converse(chat)
        else:
            answer(chat, arguments.prompt)


def converse(chat: Chat) -> None:
    usage = "Type a message. /new forgets the conversation, Ctrl-C stops an answer, /quit leaves."
    note(usage)
    for message in messages():
        if message == "/new":
            chat.start_again()
            continue
        if re.fullmatch("/[a-z]+", message):  # such as /help, which no model should answer
            note(usage)
            continue
        try:
            answer(chat, message)
        except CourseError as error:
            note(str(error))
        except KeyboardInterrupt:
            print()


def messages() -> Iterator[str]:
    for line in typed_lines() if sys.stdin.isatty() else sys.stdin:
        if (message := line.lstrip("\ufeff").strip()) in ("/quit", "/exit"):
            return
        if message:
            yield message


def typed_lines() -> Iterator[str]:
    with suppress(ImportError):  # Windows has none, and its console edits lines by itself
        import readline  # noqa: F401  # with it, `input` knows the arrow keys
    shown = sys.stdout.isatty()  # `input` writes its prompt to standard output
    with suppress(EOFError):
        while True:
            note("\n" if shown else "\nYou: ", end="")
            if (line := input("You: " if shown else "")).strip() in ("exit", "quit"):
                return
            yield line


def answer(chat: Chat, message: str) -> None:
    for piece in chat.reply(message):
        print(piece, end="", flush=True)
    print(flush=True)
    for remark in chat.remarks():
        note(f"({remark})")


def note(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
