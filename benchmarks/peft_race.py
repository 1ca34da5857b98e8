"""The tuning loop beside transformers with peft: the time that each takes to the same loss."""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from statistics import fmean
from typing import Any

import torch
from torch import nn

from benchmarks.rows import Bench, verdict
from gptcourse.assistant.batches import BATCH_SIZE
from gptcourse.assistant.conversations import hold_out, read_conversations
from gptcourse.assistant.examples import Example, to_examples, with_template
from gptcourse.assistant.loading import BASE, Pretrained, load
from gptcourse.assistant.loop import mean_loss, tuning_steps
from gptcourse.runs.devices import CPU, has_bf16
from solutions.extras.tuning import IGNORE, LoRALinear, swap_layers

EXAMPLES = 800
TENTHS = range(4, 11)  # of the pass, at which the held-out loss is measured
PEER_RATE = 1e-3  # Trainer's default, 5e-5, is for tuning every weight, and far too low for LoRA


class Curve:
    """The held-out loss against the seconds of training. The clock stands while it is measured."""

    def __init__(self, measure: Callable[[], float]) -> None:
        self.measure, self.due = measure, list(TENTHS)
        self.points: list[tuple[float, int, float]] = []  # seconds, tenths of the pass, loss
        self.started = time.perf_counter()

    def reached(self, progress: float) -> None:
        if self.due and 10 * progress >= self.due[0]:
            trained = time.perf_counter() - self.started
            self.points.append((trained, self.due.pop(0), self.measure()))
            self.started = time.perf_counter() - trained


def ours(base: Pretrained, examples: list[Example], unseen: list[Example]) -> Curve:
    model = base.model.requires_grad_(False)
    swap_layers(model.blocks, nn.Linear, LoRALinear)
    curve = Curve(lambda: mean_loss(model, unseen))
    for step in tuning_steps(model, examples, passes=1, seconds=math.inf):
        curve.reached(step.progress)
    return curve


def theirs(base: Pretrained, examples: list[Example], unseen: list[Example]) -> Curve:
    """`Trainer` with its defaults, on the same tokens, adapters, batch size and precision."""
    import transformers
    from peft import LoraConfig, get_peft_model

    bf16, adapter = has_bf16(CPU), LoRALinear(nn.Linear(1, 1))
    rank, dtype = len(adapter.A), torch.bfloat16 if bf16 else torch.float32
    model: Any = get_peft_model(
        transformers.AutoModelForCausalLM.from_pretrained(base.folder, dtype=dtype),
        LoraConfig(
            task_type="CAUSAL_LM",
            r=rank,
            lora_alpha=round(adapter.scale * rank),
            target_modules="all-linear",
        ),
    )
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(base.folder)
    tokenizer.pad_token = tokenizer.eos_token
    collate = transformers.DataCollatorForSeq2Seq(tokenizer)

    def rows(some: list[Example]) -> list[dict[str, list[int]]]:
        return [{"input_ids": [*x, y[-1]], "labels": [IGNORE, *y]} for x, y in some]

    @torch.no_grad()
    def held_out_loss() -> float:
        ranked = rows(sorted(unseen, key=lambda example: len(example[0])))
        batches = [collate(ranked[i : i + BATCH_SIZE]) for i in range(0, len(ranked), BATCH_SIZE)]
        counts = [int((batch["labels"] != IGNORE).sum()) for batch in batches]
        losses = [model(**batch).loss.item() for batch in batches]
        return fmean(losses, counts)

    class Watcher(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            curve.reached(state.global_step / state.max_steps)

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH_SIZE,
            num_train_epochs=1,
            learning_rate=PEER_RATE,
            bf16=bf16,
            use_cpu=True,
            save_strategy="no",
        )
        trainer = transformers.Trainer(
            model, arguments, collate, rows(examples), callbacks=[Watcher()]
        )
        curve = Curve(held_out_loss)
        trainer.train()
    return curve


def run(who: str, data: str, examples: str) -> list[tuple[float, int, float]]:
    base, (training, held_out) = with_template(load(BASE)), hold_out(read_conversations(data))
    torch.manual_seed(0)
    sets = to_examples(base, training[: int(examples)]), to_examples(base, held_out)
    return {"ours": ours, "theirs": theirs}[who](base, *sets).points


def race(bench: Bench) -> None:
    label, data = "tune, against peft", bench.options.text.with_name("instruction-data.json")
    if not (data.is_file() and find_spec("peft")):
        bench.show(label, f"not measured: it needs peft, and {data}")
        return
    curves = {
        who: json.loads(bench.python("-m", __name__, who, data, EXAMPLES)[0].splitlines()[-1])
        for who in ("theirs", "ours")
    }
    bench.log(kind="peft", **curves)
    goal, times = curves["theirs"][-1][-1], []
    for name, points in zip(("peft", "tune"), curves.values(), strict=True):
        times.append(next((seconds for seconds, _, loss in points if loss <= goal), math.inf))
        whole, _, last = points[-1]
        bench.show(f"{name}, {EXAMPLES} examples", f"held-out loss {last:.3f} in {whole:.0f} s")
    share = times[1] / times[0]
    line = f"{times[1]:.0f} s to {goal:.3f}, peft {times[0]:.0f} s: {share:.2f} of its time"
    bench.show(label, line + verdict(share <= 0.5, "0.5"))


ROWS = {"peft": race}

if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
