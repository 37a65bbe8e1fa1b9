"""Random numbers for dropout and gates, addressed by a key such as (seed, step).

A step's noise depends on its key alone, so a resumed run needs no generator state. On a CPU, PyTorch's
dropout spends several times longer on random numbers than NumPy's SFC64 does on 16 bits an element.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


class Noise:
    """One stream of random numbers.

    On CUDA the stream is the device's own generator, which fused kernels read: creating a `Noise` reseeds
    it, so finish with one before creating the next.
    """

    def __init__(self, device: torch.device, *key: int, dropout: float = 0.0) -> None:
        self.device = device
        self.rate = dropout
        self._bits = np.random.SFC64([len(key), *key])  # without the length, (1, 2) would equal (1, 2, 0)
        if device.type == "cuda":
            torch.cuda.manual_seed(int(self._bits.random_raw()) >> 1)

    def dropout(self, x: Tensor) -> Tensor:
        """Zero elements at this stream's rate, and scale up the rest to keep the mean."""
        if not self.rate:
            return x
        if self.device.type != "cpu":
            return F.dropout(x, self.rate)
        # Each 64-bit word gives four draws. -(-n // 4) rounds up.
        draws = self._bits.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
        keep = torch.from_numpy((draws >= round(self.rate * 2**16)).view(np.uint8))
        return x * keep.view(x.shape).to(x.dtype).mul_(1 / (1 - self.rate))

    def uniform(self, shape: torch.Size) -> Tensor:
        """Draws from [0, 1]."""
        if self.device.type != "cpu":
            return torch.rand(shape, device=self.device)
        # Each 64-bit word gives two signed integers, which are scaled to [-0.5, 0.5].
        draws = self._bits.random_raw(-(-shape.numel() // 2)).view(np.int32)[: shape.numel()]
        return torch.from_numpy(draws).view(shape).float().mul_(2**-32).add_(0.5)


NO_DROPOUT = Noise(torch.device("cpu"))
