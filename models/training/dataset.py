"""An endless dataset of augmented crops from labelled scenes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import IterableDataset

from ...core.array_types import FloatArray, IntArray
from .augmentation import copy_paste, geometric, hard_negatives, occlusion, synthetic_lakes
from .crop_centers import select_error_pixels, select_object_pixels
from .imputation import impute_visible_bands
from .sample import GREEN, NIR, Sample

# A 10 m scene is also sampled at 20 and 30 m, with these weights.
DOWNSAMPLING_WEIGHTS = {1: 1.0, 2: 0.12, 3: 0.15}
FULL_WEIGHT_SIZE = 500  # a scene with a shorter side, in pixels, is sampled less often
CLOUD_ONLY_WEIGHT = 0.5  # of a scene without lake labels
LAKE_CROP_FRACTION = 0.45
WATER_LIKE_CROP_FRACTION = 0.25
HARD_EXAMPLE_FRACTION = 0.25
IMPUTED_BAND_DROP_PROBABILITY = 0.4


class Augmentation(StrEnum):
    """The synthetic augmentations; each can be disabled to measure its gain."""

    TINT = auto()
    RECOLORING = auto()
    HARD_NEGATIVES = auto()
    SYNTHETIC_LAKES = auto()
    COPY_PASTE = auto()
    TERRAIN = auto()
    SHADOWS = auto()
    CLOUDS = auto()


# They are drawn independently, and applied in this order.
AUGMENTATION_PROBABILITIES = {
    Augmentation.TINT: 0.35,
    Augmentation.RECOLORING: 0.2,
    Augmentation.HARD_NEGATIVES: 0.4,
    Augmentation.SYNTHETIC_LAKES: 0.3,
    Augmentation.COPY_PASTE: 0.3,
    Augmentation.TERRAIN: 0.3,
    Augmentation.SHADOWS: 0.2,
    Augmentation.CLOUDS: 0.2,
}


class Batch(NamedTuple):
    """One crop, or with a leading dimension several."""

    inputs: Tensor  # [C, H, W]
    target: Tensor  # [1, H, W], like the next two
    weight: Tensor
    cloud: Tensor
    haze: Tensor  # [5, 1, 1]


@dataclass(frozen=True)
class LabelledScene:
    name: str
    site: str  # scenes of one site show the same ground
    sample: Sample


class SamplingSource:
    """One scene at one pixel size, with the `[N, 2]` pixel positions to center crops on."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.lake_positions = select_object_pixels(sample.target > 0.5, 1 / 3)
        is_land = (sample.target == 0) & (sample.weight > 0)
        is_water_like = sample.bands[GREEN] > 1.15 * sample.bands[NIR]
        self.water_like_positions = np.argwhere(is_land & is_water_like)[::16]


def _compute_scene_weight(sample: Sample, date_count: int) -> float:
    """Weight a scene by its size, by ice cover, and by the number of dates of its site."""
    green, nir = sample.bands[GREEN], sample.bands[NIR]
    has_ice = np.mean((green > 0.25) & (green > nir)) > 0.003
    weight = min(np.sqrt(green.size) / FULL_WEIGHT_SIZE, 1) / date_count**0.35
    if not has_ice:
        weight *= 0.6
    if not sample.weight.any():
        weight *= CLOUD_ONLY_WEIGHT
    return weight


class CropDataset(IterableDataset):
    """Yields crops with all of `CHANNEL_NAMES`. Crop i depends on `seed`, i and the mining."""

    def __init__(
        self,
        scenes: Sequence[LabelledScene],
        crop_size: int,
        spectra: Mapping[str, FloatArray],
        augmentations: Collection[Augmentation] = tuple(Augmentation),
        seed: int = 0,
    ) -> None:
        self.crop_size = crop_size
        self.spectra = spectra
        self.augmentations = augmentations
        self.seed = seed
        self.start_index = 0
        samples = impute_visible_bands([scene.sample for scene in scenes])
        date_counts = Counter(site for site, _ in {(scene.site, scene.name) for scene in scenes})
        self.samples = samples
        self.hard_examples: list[tuple[Sample, IntArray]] = []  # each with a crop's center
        self.sources: list[SamplingSource] = []
        weights = []
        for scene, sample in zip(scenes, samples, strict=True):
            scene_weight = _compute_scene_weight(sample, date_counts[scene.site])
            for factor, factor_weight in DOWNSAMPLING_WEIGHTS.items():
                if factor == 1 or (sample.has_coarse_swir and min(sample.shape) >= 2 * factor):
                    self.sources.append(SamplingSource(sample.downsample(factor)))
                    weights.append(scene_weight * factor_weight)
        self.weights = np.array(weights)
        position_counts = np.array([len(source.lake_positions) for source in self.sources])
        self.lake_weights = self.weights * (position_counts + 1e-6) ** 0.35
        self.ponds = [pond for sample in samples for pond in copy_paste.extract_ponds(sample)]
        self.lake_templates = [
            template for sample in samples for template in synthetic_lakes.extract_templates(sample)
        ]

    def __iter__(self) -> Iterator[Batch]:
        for index in count(self.start_index):
            rng = np.random.default_rng([self.seed, index])
            yield self.create_crop(rng, self.select_augmentations(rng))

    def mine_hard_examples(self, predict: Callable[[Sample], FloatArray]) -> None:
        """Center a part of the later crops on the areas that `predict` gets wrong."""
        self.hard_examples = []
        for sample in self.samples:
            if sample.weight.any():
                centers = select_error_pixels(sample, predict(sample))
                self.hard_examples += [(sample, center) for center in centers]

    def select_augmentations(self, rng: Generator) -> list[Augmentation]:
        """Draw the augmentations of one crop."""
        return [
            augmentation
            for augmentation, probability in AUGMENTATION_PROBABILITIES.items()
            if rng.random() < probability and augmentation in self.augmentations
        ]

    def create_crop(self, rng: Generator, augmentations: Sequence[Augmentation]) -> Batch:
        """Draw a real crop, and apply `augmentations` to it."""
        if self.hard_examples and rng.random() < HARD_EXAMPLE_FRACTION:
            sample = self._crop_near(
                rng, *self.hard_examples[rng.integers(len(self.hard_examples))]
            )
        else:
            sample = self._sample_real_crop(rng, rng.random())
        if sample.weight.any():
            for augmentation in augmentations:
                self._apply_augmentation(rng, sample, augmentation)
        if sample.has_coarse_swir:
            geometric.resample_swir(rng, sample)
        occlusion.add_data_gaps(rng, sample)
        if rng.random() < IMPUTED_BAND_DROP_PROBABILITY:
            sample.bands[list(sample.imputed_bands)] = np.nan
        labels = (sample.target[None], sample.weight[None], sample.cloud[None])
        arrays = (sample.get_inputs(), *labels, sample.haze)
        return Batch(*(torch.tensor(array, dtype=torch.float32) for array in arrays))

    def _apply_augmentation(self, rng: Generator, sample: Sample, name: Augmentation) -> None:
        match name:
            case Augmentation.TINT:
                hard_negatives.tint_land(rng, sample)
            case Augmentation.RECOLORING:
                synthetic_lakes.recolor_lakes(rng, sample)
            case Augmentation.HARD_NEGATIVES:
                self._add_hard_negative(rng, sample)
            case Augmentation.SYNTHETIC_LAKES:
                synthetic_lakes.add_lakes(rng, sample, self.lake_templates)
            case Augmentation.COPY_PASTE:
                copy_paste.paste_ponds(rng, sample, self.ponds)
            case Augmentation.TERRAIN:
                hard_negatives.add_dem_errors(rng, sample)
            case Augmentation.SHADOWS:
                occlusion.add_shadow(rng, sample)
            case Augmentation.CLOUDS:
                occlusion.add_cloud(rng, sample)

    def _add_hard_negative(self, rng: Generator, sample: Sample) -> None:
        choice = rng.random()
        if choice < 0.2:
            donor = self._sample_real_crop(rng, LAKE_CROP_FRACTION)
            hard_negatives.paste_land(rng, sample, donor)
        elif choice < 0.7 and self.spectra:
            hard_negatives.add_snow_or_ice(rng, sample, self.spectra)
        else:
            hard_negatives.add_stream(rng, sample)

    def _sample_real_crop(self, rng: Generator, quantile: float) -> Sample:
        """Crop at a lake, at water-like land or anywhere, as `quantile` rises from 0 to 1."""
        is_at_lake = quantile < LAKE_CROP_FRACTION
        weights = self.lake_weights if is_at_lake else self.weights
        source = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
        positions = source.lake_positions if is_at_lake else source.water_like_positions
        if len(positions) and quantile < LAKE_CROP_FRACTION + WATER_LIKE_CROP_FRACTION:
            center = positions[rng.integers(len(positions))]
        else:
            center = rng.integers(source.sample.shape)
        return self._crop_near(rng, source.sample, center)

    def _crop_near(self, rng: Generator, sample: Sample, center: IntArray) -> Sample:
        offset = rng.integers(-self.crop_size // 3, self.crop_size // 3, 2)
        return geometric.sample_crop(rng, sample, center + offset, self.crop_size)
