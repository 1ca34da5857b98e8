"""Where to compute, and at what precision."""

import ctypes
import platform

import torch

from gptcourse.errors import CourseError


def pick_device(name: str | None = None) -> torch.device:
    """The named device, else the machine's GPU if it has one, else the CPU."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu"]
    if gpu is not None:
        present += [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name is None:
        return gpu or torch.device("cpu")
    if name not in present:
        raise CourseError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's activations to the system, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
