"""Where to compute, and at what precision."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from gptcourse.errors import CourseError

CPU = torch.device("cpu")


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, else the machine's GPU if it has one that works, else the CPU."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu"]
    if gpu is not None:
        present += [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name is not None and str(name) not in present:
        raise CourseError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    device = torch.device(name or gpu or CPU)
    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()
    except RuntimeError as error:  # as in a virtual Mac, or on a card that torch has dropped
        fault = f"The GPU ({device}) can't be used: {str(error).splitlines()[0][:100].rstrip('.')}."
        if name is not None:
            raise CourseError(f"{fault} Choose cpu.") from None
        print(fault, "Going on with the CPU.")
        return CPU
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # An older torch has no public way to tell.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    in_use = torch.backends.cpu.get_cpu_capability() == "AVX512"  # a variable can turn it off
    return device.type == "cpu" and in_use and bool(capabilities.get("avx512_bf16"))


def mixed_precision(device: torch.device, n_embd: int) -> torch.autocast:
    """Products in bfloat16 where that gains time. In a narrow model the casts cost more."""
    if has_bf16(device) and n_embd >= 96:
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    return torch.autocast("cpu", enabled=False)


def memory_of(device: torch.device) -> int:
    """In bytes. A Mac's GPU shares the machine's."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


@contextmanager
def when_memory_runs_out(advice: str) -> Iterator[None]:
    """Each kind of device reports it in a way of its own. All become one line."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        phrases = ("out of memory", "allocate memory", "not enough memory", "Invalid buffer size")
        if isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases):
            raise CourseError(f"The memory ran out. {advice}") from None
        raise


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's activations to the system, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
