"""Random fields and distance fields on the simulated grid. Arrays are `[row, column]`."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.interpolate import PchipInterpolator

from ..array_types import FloatArray
from .layout import RESOLUTION_M, SHAPE, Node

ROWS, COLUMNS = np.indices(SHAPE, dtype=np.float32)


class NoiseGenerator:
    """A seeded source of smooth random fields with zero mean and unit variance."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def generate(self, scale_m: float, roughness: float = 0) -> FloatArray:
        """Return white noise smoothed by a Gaussian of `scale_m`.

        Each finer octave is added with `roughness` times the amplitude of the previous one.
        """
        frequency_squared = fft.fftfreq(SHAPE[0])[:, None] ** 2 + fft.rfftfreq(SHAPE[1]) ** 2
        gain = np.zeros(frequency_squared.shape, np.float32)
        sigma, amplitude = scale_m / RESOLUTION_M, 1.0
        while amplitude and sigma >= 0.5:
            gain += amplitude * sigma * np.exp(-2 * (np.pi * sigma) ** 2 * frequency_squared)
            sigma, amplitude = sigma / 2, amplitude * roughness
        spectrum = fft.rfft2(self.rng.standard_normal(SHAPE, np.float32))
        return _standardize(fft.irfft2(spectrum * gain, SHAPE))

    def generate_downslope(self, elevation: FloatArray, width_m: float) -> FloatArray:
        """Return noise of scale `width_m` that is stretched along the fall line of `elevation`."""
        step_count, step_px = 7, 1.5 * width_m / RESOLUTION_M
        smooth_elevation = ndimage.gaussian_filter(elevation, width_m / RESOLUTION_M)
        gradient = np.array(np.gradient(smooth_elevation))
        steps = (step_px * gradient / (np.hypot(*gradient) + 0.5)).reshape(2, -1)
        noise = self.generate(width_m).ravel()
        total = np.zeros(SHAPE, np.float32)
        for direction in (-1, 1):
            rows, columns = ROWS, COLUMNS
            for _ in range(step_count):
                cell = np.rint(rows).astype(int), np.rint(columns).astype(int)
                index = np.ravel_multi_index(cell, SHAPE, mode="clip")
                total += noise[index]
                rows = rows + direction * steps[0][index]
                columns = columns + direction * steps[1][index]
        return _standardize(ndimage.gaussian_filter(total, step_px / 5))


@dataclass(frozen=True)
class AxisFields:
    """For each pixel, the distance to an axis and the values at its nearest point, in metres."""

    distance: FloatArray
    along: FloatArray  # from the first node; it continues beyond both ends
    across: FloatArray  # signed, positive on the right bank
    elevation: FloatArray
    half_width: FloatArray
    length_m: float

    @classmethod
    def from_nodes(cls, nodes: tuple[Node, ...]) -> AxisFields:
        """Interpolate a smooth axis through `nodes`."""
        values = np.array(nodes)
        chainage = np.r_[0, np.hypot(*np.diff(values[:, :2], axis=0).T).cumsum()]
        curve = PchipInterpolator(chainage, values)
        samples = np.arange(0, chainage[-1], RESOLUTION_M / 2)
        points, tangents = curve(samples).T, curve(samples, 1).T[:2]
        columns, rows = np.rint(points[:2] / RESOLUTION_M).astype(int)
        sample_index = np.full(SHAPE, -1)
        sample_index[rows, columns] = np.arange(len(samples))
        nearest_cell = ndimage.distance_transform_edt(
            sample_index < 0, return_distances=False, return_indices=True
        )
        nearest = sample_index[tuple(nearest_cell)]
        x, y, elevation, half_width = points.astype(np.float32)[:, nearest]
        east, south = (tangents / np.hypot(*tangents)).astype(np.float32)[:, nearest]
        dx, dy = COLUMNS * RESOLUTION_M - x, ROWS * RESOLUTION_M - y
        return cls(
            distance=np.hypot(dx, dy),
            along=samples[nearest].astype(np.float32) + dx * east + dy * south,
            across=dy * east - dx * south,
            elevation=ndimage.uniform_filter(elevation, 9),
            half_width=ndimage.uniform_filter(half_width, 9),
            length_m=chainage[-1],
        )


def compute_ramp(values: FloatArray, start: float, end: float) -> FloatArray:
    """Return 0 where `values` is `start` or beyond, 1 at `end` or beyond, and linear between."""
    return np.clip((values - start) / (end - start), 0, 1)


def blend_fields(base: FloatArray, other: FloatArray | float, weight: FloatArray) -> FloatArray:
    """Return `base` where `weight` is 0, and `other` where it is 1."""
    return base + weight * (other - base)


def compute_gradient(elevation: FloatArray) -> FloatArray:
    """Return the tangent of the slope."""
    return np.hypot(*np.gradient(elevation, RESOLUTION_M))


def _standardize(values: FloatArray) -> FloatArray:
    return (values - values.mean()) / values.std()
