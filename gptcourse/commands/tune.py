"""`gptcourse tune`: teach a published model your own examples, and save it for any program."""

import argparse

import torch
from torch import nn

from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.conversations import (
    Conversation,
    answer_turns,
    hold_out,
    read_conversations,
)
from gptcourse.assistant.examples import LONGEST, to_examples, with_template
from gptcourse.assistant.loading import INSTRUCT, Pretrained, load
from gptcourse.assistant.loop import mean_loss
from gptcourse.assistant.saving import require_writable, save_assistant
from gptcourse.assistant.watching import watch_tuning
from gptcourse.files import require_vacant
from gptcourse.runs.console import uninterrupted
from gptcourse.runs.devices import pick_device, when_memory_runs_out
from gptcourse.runs.options import number
from gptcourse.settings import as_path
from solutions.extras.tuning import LoRALinear, merge_lora, swap_layers

FEW_EXAMPLES = 20
SHOWN_TOKENS, SHOWN_CHARACTERS = 40, 160


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, seconds = parser.add_argument, number(float, 0.1)
    add("data", metavar="DATA", help="a CSV or JSON file of questions and answers, or of messages")
    add("--out", required=True, metavar="DIR", help="a new folder for the tuned model")
    add("--seconds", type=seconds, default=180.0, metavar="N", help="the longest to train (180)")
    add("--passes", type=number(int, 1, 1000), metavar="N", help="the most passes (3 to 15)")
    add("--base", default=INSTRUCT, metavar="NAME", help=f"a hub name or a folder ({INSTRUCT})")
    add("--device", help="cpu, cuda, mps, ... (default: a GPU if there is one)")
    add("--encoding", help="the file's encoding (default: detected)")


@when_memory_runs_out("Choose a smaller --base, shorter examples, or --device cpu.")
def run(arguments: argparse.Namespace) -> None:
    folder, device = as_path(arguments.out), pick_device(arguments.device)
    require_vacant(folder)  # all that can be refused at once is refused before any download
    training, held_out = hold_out(read_conversations(arguments.data, arguments.encoding))
    print(f"{len(training):,} conversations to train on, and {len(held_out):,} held out.")
    if len(training) < FEW_EXAMPLES:
        print("With so few it may only learn them by heart. A few hundred is a good start.")
    tuned = with_template(load(arguments.base))
    examples, unseen = to_examples(tuned, training), to_examples(tuned, held_out)
    require_writable(folder)

    model = tuned.model.requires_grad_(False).to(device)
    print(f"Model: {tuned.name}, on {device}.", flush=True)
    before = mean_loss(model, unseen)
    print(f"Loss on held-out answers before: {before:.3f}")
    torch.manual_seed(0)
    swap_layers(model.blocks, nn.Linear, LoRALinear)
    with uninterrupted():
        outcome = watch_tuning(model.to(device), examples, arguments.seconds, arguments.passes)
        swap_layers(model.blocks, LoRALinear, merge_lora)
        folder = save_assistant(tuned, folder)
    print(f"Saved in {folder}.", flush=True)
    after = mean_loss(model.requires_grad_(False), unseen)
    print(f"Loss on held-out answers after: {after:.3f}")
    if after > before:
        print("That is worse: it may have memorised. Add examples, or use fewer --passes.")
    for conversation in held_out[:3]:
        show_answer(tuned, conversation)
    print(f'\nTo talk to it: gptcourse chat "{folder}"')
    if outcome.interrupted:
        raise KeyboardInterrupt


def show_answer(tuned: Pretrained, conversation: Conversation) -> None:
    """A low loss doesn't show that the job was learned, and an answer does."""
    turn = answer_turns(conversation)[0]
    prompt = tuned.tokenizer.encode_chat(conversation[:turn])
    if len(prompt) >= min(LONGEST, tuned.model.block_size):
        return
    chat = Chat(tuned, max_tokens=SHOWN_TOKENS)
    written = "".join(chat.write(prompt))
    print(f"\nHeld out:    {shortened(conversation[turn - 1]['content'])}")
    print(f"Your answer: {shortened(conversation[turn]['content'])}")
    print(f"Its answer:  {shortened(written, chat.stopped)}", flush=True)


def shortened(text: str, whole: bool = True) -> str:
    return repr(text[:SHOWN_CHARACTERS]) + " ..." * (len(text) > SHOWN_CHARACTERS or not whole)
