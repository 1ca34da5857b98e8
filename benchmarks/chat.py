"""`gptcourse chat` beside its peers: the logits, the cost of 8 bits, and tokens a second."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.inside import seconds
from benchmarks.rounding import cost, describe, judged, token_by_token
from benchmarks.rows import Bench, verdict

PASSAGES, LENGTH, TOKENS = 3, 192, 96
QUESTION = [{"role": "user", "content": "Write a long story about a dragon."}]


def measure(text: str) -> dict[str, Any]:
    from transformers import AutoModelForCausalLM

    from gptcourse.assistant.chatting import Chat
    from gptcourse.assistant.loading import INSTRUCT, load
    from gptcourse.assistant.speed import speed_up

    torch.set_grad_enabled(False)
    ours = load(INSTRUCT)
    prompt = ours.tokenizer.encode_chat(QUESTION)
    ids = ours.tokenizer.encode(text)
    # Passages from far apart, and the model's own kind of text: an answer that it wrote.
    story = ours.tokenizer.encode("".join(Chat(ours, max_tokens=TOKENS).write(prompt)))
    passages = [ids[i * len(ids) // PASSAGES :][:LENGTH] for i in range(PASSAGES)]
    texts = [torch.tensor([each]) for each in (*passages, prompt + story)]
    targets = torch.cat([each[0, 1:] for each in texts])

    def logits_of(logits: Callable[[Any], Any]) -> Any:
        return torch.cat([logits(each[:, :-1])[0].float() for each in texts])

    def cost_of(logits: Callable[[Any], Any]) -> list[float]:
        return cost(logits_of(logits), exact, targets)

    def rate(write: Callable[[], object]) -> float:
        return TOKENS / min(seconds(write) for _ in range(2))

    def our_answer() -> None:
        chat = Chat(ours, max_tokens=TOKENS)
        list(chat.write(prompt))
        assert not chat.stopped, "the answer is too short to be timed"

    def their_answer() -> None:
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
        theirs.generate(torch.tensor([prompt]), do_sample=False, **lengths)

    exact = logits_of(lambda idx: ours.model(idx)[0])
    theirs: Any = AutoModelForCausalLM.from_pretrained(ours.folder, dtype=torch.float32)
    difference = (logits_of(lambda idx: theirs(idx).logits) - exact).abs().max().item()
    theirs = AutoModelForCausalLM.from_pretrained(ours.folder)
    figures = {
        "difference": difference,
        "tokens": len(targets),
        "their type": str(theirs.dtype).removeprefix("torch."),
        "their cost": cost_of(lambda idx: theirs(idx).logits),
        "their rate": rate(their_answer),
        "fp32 rate": rate(our_answer),
    }
    speed_up(ours.model)
    figures["cost"] = cost_of(partial(token_by_token, ours.model))
    return figures | {"rate": rate(our_answer), "threads": torch.get_num_threads()}


def llama_cpp_rate(program: Path, gguf: Path, threads: int) -> float:
    """Its better of two tries, on the CPU. It reads no prompt and chooses no tokens."""
    options = "-m", gguf, "-t", threads, "-ngl", 0, "-p", 0, "-n", TOKENS, "-r", 2, "-o", "json"
    words = list(map(str, [program.absolute(), *options]))
    (result,) = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    return max(result["samples_ts"])


def chat(bench: Bench) -> None:
    got = json.loads(bench.python("-m", "benchmarks.chat", bench.options.text)[0])
    line = f"{got['difference']:.1e} from transformers' over {got['tokens']} positions"
    bench.show("SmolLM2's logits", line + verdict(got["difference"] < 1e-3, "1e-3"))
    bench.show("chat against float32", judged(got["cost"]))
    bench.show(f"transformers' {got['their type']}", describe(*got["their cost"]))
    ratio = got["rate"] / got["their rate"]
    line = (
        f"{got['rate']:.1f}, with --fp32 {got['fp32 rate']:.1f}, transformers' default "
        f"{got['their rate']:.1f}: {ratio:.1f} times as fast"
    )
    bench.show("chat, tokens a second", line + verdict(ratio >= 2.5, "2.5 times"))
    line = "not measured: it needs --llama-bench and --gguf"
    if bench.options.llama_bench and bench.options.gguf:
        peer = llama_cpp_rate(bench.options.llama_bench, bench.options.gguf, got["threads"])
        line = f"{got['rate']:.1f} against {peer:.1f}: {got['rate'] / peer:.2f} times as fast"
        line += verdict(got["rate"] >= 0.9 * peer, "0.9 times")
    bench.show("chat, against llama.cpp", line)


ROWS = {"chat": chat}

if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]).read_text(encoding="utf-8")[:300_000])))
