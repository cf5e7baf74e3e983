"""Which device a reader runs on, and its memory. Imports torch only where a GPU may be."""

import os
import sys
from typing import Any

from tracker import Unavailable

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # CUDA, ROCm, WSL


def may_use_gpu(device: str | None) -> bool:
    if device:
        return device != "cpu"
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    return sys.platform == "win32" or any(map(os.path.exists, _GPU_DRIVERS))


def choose(device: str | None) -> str:
    if device or not may_use_gpu(device):
        return device or "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def free_bytes(device: str) -> int:
    if device != "cpu":
        import torch

        if device.startswith("cuda"):
            if (torch.device(device).index or 0) >= torch.cuda.device_count():
                raise Unavailable(f"this machine has no device {device}")
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            return torch.cuda.mem_get_info(device)[0] + cached
        if not torch.backends.mps.is_available():
            raise Unavailable(f"this machine has no device {device}")
    import psutil  # type: ignore[import-untyped]

    return int(psutil.virtual_memory().available)


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception class of its own for this.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )


def describe(device: str) -> dict[str, Any]:
    import platform

    import torch

    if device.startswith("cuda"):
        name = torch.cuda.get_device_name(device)
        return {"device": device, "hardware": name, "gpus": 1, "cuda": torch.version.cuda}
    return {
        "device": device,
        "hardware": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "gpus": int(device != "cpu"),
        "threads": torch.get_num_threads(),
    }
