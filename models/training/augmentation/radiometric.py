"""Imitates other sensors, sun angles, atmospheres and processing levels, on the training device.

Tensors are `[N, CHANNEL_NAMES, H, W]`, and each image gets its own random parameters.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..sample import BLUE, NIR, RED, SLOPE, SWIR1, SWIR2

RADIOMETRY_PROBABILITY = 0.8
SURFACE_REFLECTANCE_PROBABILITY = 0.45
VISIBLE_DROP_PROBABILITY = 0.15
BLUE_DROP_PROBABILITY = 0.08
SWIR_DROP_PROBABILITY = 0.25
SWIR2_DROP_PROBABILITY = 0.3
SLOPE_DROP_PROBABILITY = 0.35
ALL_OPTIONAL_DROP_PROBABILITY = 0.08


class RadiometricAugmentation(nn.Module):
    """Varies gain, haze, blur, noise and saturation, and sets optional channels to NaN."""

    rayleigh: Tensor
    aerosol: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Path reflectance of a clear sky at sea level, and of aerosol relative to blue.
        rayleigh = torch.tensor([0.07, 0.042, 0.025, 0.012, 0.002, 0.001])
        aerosol = torch.tensor([1, 0.9, 0.8, 0.65, 0.35, 0.25])
        self.register_buffer("rayleigh", rayleigh.view(-1, 1, 1))
        self.register_buffer("aerosol", aerosol.view(-1, 1, 1))

    def forward(self, inputs: Tensor, haze: Tensor) -> Tensor:
        """`haze`, `[N, 5, 1, 1]`, is the path reflectance that `inputs` already contain."""
        bands, slope = inputs[:, :SLOPE], inputs[:, SLOPE:]
        surface = bands - torch.cat([haze, haze[:, SWIR1:]], dim=1)
        is_varied = _sample_flags(bands, RADIOMETRY_PROBABILITY)
        bands = torch.where(is_varied, self._simulate_atmosphere(surface), bands)
        augmented = torch.cat([_simulate_sensor(bands), _smooth_slope(slope)], dim=1)
        return augmented.masked_fill(_sample_dropped_channels(inputs), math.nan)

    def _simulate_atmosphere(self, surface: Tensor) -> Tensor:
        band_gain = (0.035 * torch.randn_like(surface[..., :1, :1])).exp()
        gain = _sample_log_uniform(surface, 0.65, 1.4) * band_gain
        aerosol_load = -0.012 * _sample_uniform(surface, 0.002, 1).log()
        haze = self.rayleigh * _sample_uniform(surface, 0.5, 1.35) + self.aerosol * aerosol_load
        # Atmospheric correction often overshoots, and leaves dark water below zero.
        residual_haze = self.rayleigh * _sample_uniform(surface, -0.2, 0.2)
        residual_haze = residual_haze + _sample_uniform(surface, -0.006, 0.006)
        is_corrected = _sample_flags(surface, SURFACE_REFLECTANCE_PROBABILITY)
        return surface * gain + torch.where(is_corrected, residual_haze, haze)


def _sample_uniform(images: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(images), 1, 1, 1, device=images.device)


def _sample_log_uniform(images: Tensor, low: float, high: float) -> Tensor:
    return _sample_uniform(images, math.log(low), math.log(high)).exp()


def _sample_flags(images: Tensor, probability: float) -> Tensor:
    return _sample_uniform(images, 0, 1) < probability


def _blur_randomly(images: Tensor, kernel_size: int, probability: float) -> Tensor:
    blurred = functional.avg_pool2d(
        images, kernel_size, 1, kernel_size // 2, count_include_pad=False
    )
    strength = _sample_flags(images, probability) * _sample_uniform(images, 0.2, 0.8)
    return images + strength * (blurred - images).nan_to_num()


def _simulate_sensor(bands: Tensor) -> Tensor:
    bands = _blur_randomly(bands, 3, probability=0.15)
    noise_std = _sample_flags(bands, 0.25) * _sample_log_uniform(bands, 0.0005, 0.004)
    bands = bands + noise_std * torch.randn_like(bands)
    # 8-bit sensors saturate on snow and ice, which then look as smooth as water.
    ceiling = _sample_uniform(bands, 0.3, 0.55).repeat(1, bands.shape[1], 1, 1)
    ceiling[:, NIR : NIR + 1] *= _sample_uniform(bands, 1, 1.8)
    ceiling[:, SWIR1:] *= 2
    return torch.where(_sample_flags(bands, 0.06), torch.minimum(bands, ceiling), bands)


def _smooth_slope(slope: Tensor) -> Tensor:
    """Other DEMs are smoother or rougher than the training scenes'."""
    return _blur_randomly(slope, 5, probability=0.4) * _sample_uniform(slope, 0.8, 1.15)


def _sample_dropped_channels(inputs: Tensor) -> Tensor:
    """Return `[N, C, 1, 1]` flags; green and NIR are never dropped."""
    is_dropped = torch.zeros_like(inputs[..., :1, :1], dtype=torch.bool)
    for channels, probability in (
        ((BLUE, RED), VISIBLE_DROP_PROBABILITY),
        ((BLUE,), BLUE_DROP_PROBABILITY),
        ((SWIR1, SWIR2), SWIR_DROP_PROBABILITY),
        ((SWIR2,), SWIR2_DROP_PROBABILITY),
        ((SLOPE,), SLOPE_DROP_PROBABILITY),
        ((BLUE, RED, SWIR1, SWIR2, SLOPE), ALL_OPTIONAL_DROP_PROBABILITY),
    ):
        flags = _sample_flags(inputs, probability)[:, 0]
        for channel in channels:
            is_dropped[:, channel] |= flags
    return is_dropped
