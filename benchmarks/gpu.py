"""`gptcourse train` on an NVIDIA GPU, beside nanoGPT's figures for the same card."""

from statistics import median

from benchmarks.rows import Bench, verdict
from benchmarks.training import NANOGPT_LOSS

NANOGPT_SIZES = "--n-layer", 6, "--n-head", 6, "--n-embd", 384, "--block-size", 256
BUDGETS = 2, 2.5, 3, 4, 6, 10, 20, 60, 180  # seconds
CARD = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"


def card(bench: Bench, label: str) -> str:
    """The GPU's name. Asked of another process, so that this one holds none of its memory."""
    if not (name := bench.python("-c", CARD)[0].strip()):
        bench.show(label, "not measured: it needs an NVIDIA GPU")
    return name


def gpu_time(bench: Bench) -> None:
    """The shortest of the budgets whose median loss is nanoGPT's or better."""
    label, options = f"GPU, to a loss of {NANOGPT_LOSS}", bench.options
    if not (name := card(bench, label)):
        return
    for seconds in BUDGETS:
        runs = [
            bench.train(options.text, "--device", "cuda", "--seconds", seconds, "--seed", seed)
            for seed in range(options.seeds)
        ]
        bench.log(kind="gpu", budget=seconds, runs=runs)
        loss, whole = (median(run[key] for run in runs) for key in ("val_loss", "whole"))
        if loss <= NANOGPT_LOSS:
            break
    line = f"{name}: loss {loss:.4f} with --seconds {seconds}, whole command {whole:.1f} s"
    if peer := options.nanogpt_seconds:
        line += f", nanoGPT {peer:.1f} s"
        line += verdict(loss <= NANOGPT_LOSS and 8 * whole <= peer, "1/8 of nanoGPT's time")
    bench.show(label, line)


def gpu_rate(bench: Bench) -> None:
    """A minute at nanoGPT's sizes, on 60 MB of the text repeated."""
    label, path = "GPU, tokens a second", bench.scratch / "60-megabytes.txt"
    if not (name := card(bench, label)):
        return
    raw = bench.options.text.read_bytes()
    path.write_bytes(raw * max(1, round(60e6 / len(raw))))
    run = bench.train(path, "--device", "cuda", "--seconds", 60, *NANOGPT_SIZES)
    bench.log(kind="gpu", budget=60, runs=[run])
    plan, history = run["plan"], run["history"]
    batch = plan["batch_size"] * plan["block_size"]
    # Evaluations come at each twentieth of the budget, and starting up ends within its first half.
    steady = (history[-1][0] - history[-11][0]) * batch / (plan["seconds"] / 2)
    line = (
        f"{name}: {steady / 1e6:.2f}M in the second half, "
        f"{run['steps'] * batch / run['seconds'] / 1e6:.2f}M with starting up"
    )
    if peer := bench.options.nanogpt_rate:
        line += f", nanoGPT {peer / 1e6:.2f}M" + verdict(steady >= 1.5 * peer, "1.5 times")
    bench.show(label, line)


ROWS = {row.__name__: row for row in (gpu_time, gpu_rate)}
