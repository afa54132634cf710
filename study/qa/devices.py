"""What a model's arithmetic owes to the device that it runs on."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import torch

from study.protocol import Settings


def precision(settings: Settings, device: str) -> str:
    """`train.precision`, with `auto` decided for this device."""
    if settings["train.precision"] != "auto":
        return settings["train.precision"]
    return "bf16" if computes_bf16(device) else "fp32"


@cache
def computes_bf16(device: str) -> bool:
    """In hardware, that is. Emulated, it is several times slower than fp32."""
    if torch.device(device).type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu.read_text().split())


@cache
def use_no_compiler() -> None:
    """Newer torch hands some matrix products on CUDA to Triton, which needs a C compiler and Python's headers."""
    with suppress(ModuleNotFoundError):
        import_module("torch.backends.python_native").triton.enabled = False
