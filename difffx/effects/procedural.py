"""Random tileable textures, `(4, H, W)` with straight alpha."""

import torch
from torch import Generator, Tensor


def random_noise(size: tuple[int, int], generator: Generator) -> Tensor:
    """Four unrelated channels of clouds. Each is about uniform in [0, 1], so a threshold of 0.3 removes about 30%."""
    blobs = 2 + 3 * torch.rand((), generator=generator).item()
    return _clouds(4, size, blobs, generator)


def random_main(size: tuple[int, int], generator: Generator) -> Tensor:
    """Opaque patches of colour, none so dark that an effect's darkening would be lost on it."""
    return torch.cat([0.3 + 0.7 * _clouds(3, size, 1.5, generator), torch.ones(1, *size)])


def _clouds(channels: int, size: tuple[int, int], blobs: float, generator: Generator) -> Tensor:
    """White noise, filtered until about `blobs` features span the texture."""
    rows, columns = torch.fft.fftfreq(size[0], 1 / size[0]), torch.fft.rfftfreq(size[1], 1 / size[1])
    amplitude = (1 + (rows[:, None] ** 2 + columns**2) / blobs**2) ** -1.5
    field = torch.fft.irfft2(torch.fft.rfft2(torch.randn(channels, *size, generator=generator)) * amplitude, size)
    deviation, mean = torch.std_mean(field, (1, 2), correction=0, keepdim=True)
    return torch.special.ndtr((field - mean) / deviation.clamp_min(1e-12))
