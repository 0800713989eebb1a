"""The least kernel that shows whether Triton works on a device."""

import torch
import triton
import triton.language as tl


@triton.jit
def _set(place: tl.tensor) -> None:
    tl.store(place, 1.0)


def launch(device: torch.device) -> None:
    place = torch.empty(1, dtype=torch.float32, device=device)
    with torch.cuda.device_of(place):
        _set[(1,)](place, enable_fp_fusion=False)
