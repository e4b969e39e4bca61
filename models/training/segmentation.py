"""Trains a segmentation network on labelled scenes, and predicts whole scenes with it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ...core.array_types import FloatArray
from ...core.progress import SILENT, Progress
from ...core.segmentation.card import ModelCard
from ...core.segmentation.tiling import predict_array
from .augmentation.radiometric import RadiometricAugmentation
from .dataset import CropDataset
from .export import MAX_FIXED_SIZE
from .optimizers import create_segmentation_optimizers
from .registry import Architecture
from .sample import CHANNEL_NAMES, GREEN, Sample
from .trainer import TrainingConfig, ValidationRecord, fit


def fit_segmenter(
    network: nn.Module,
    architecture: Architecture,
    dataset: CropDataset,
    batch_size: int,
    config: TrainingConfig,
    progress: Progress = SILENT,
    validate: Callable[[], float | None] = lambda: None,
    *,
    use_hard_examples: bool = False,
) -> list[ValidationRecord]:
    """Train `network` in place on crops from `dataset`, and return the learning curve.

    With `use_hard_examples`, its errors in the training scenes are mined at each checkpoint.
    """
    channel_indexes = [CHANNEL_NAMES.index(name) for name in architecture.card.bands]

    def iterate_losses(first_step: int, device: torch.device) -> Iterator[Tensor]:
        augment = RadiometricAugmentation().to(device)
        dataset.start_index = first_step * batch_size
        # With its own generator, the loader leaves torch's checkpointed random state untouched.
        for batch in DataLoader(dataset, batch_size, generator=torch.Generator()):
            batch = batch._make(tensor.to(device) for tensor in batch)
            inputs = augment(batch.inputs, batch.haze)[:, channel_indexes]
            yield architecture.compute_loss(network, batch._replace(inputs=inputs))

    def update_dataset() -> None:
        if use_hard_examples:
            dataset.mine_hard_examples(partial(predict_sample, network, architecture.card))

    create_optimizers = create_segmentation_optimizers
    return fit(
        network, iterate_losses, create_optimizers, config, progress, validate, update_dataset
    )


def predict_sample(
    network: nn.Module, card: ModelCard, sample: Sample, dropped_channels: Sequence[str] = ()
) -> FloatArray:
    """Return lake probability `[H, W]`, NaN without data, tiled as in mapping.

    A diffusion network runs only its first sampling step.
    """
    device = next(network.parameters()).device

    @torch.no_grad()
    def predict_batch(values: FloatArray) -> FloatArray:
        batch = torch.tensor(values, device=device)
        arguments = [batch]
        if card.diffusion_steps:
            arguments += [torch.zeros_like(batch[:, :1]), batch.new_zeros(len(batch), 1)]
        return network.eval()(*arguments).sigmoid()[:, 0].cpu().numpy()

    inputs = sample.get_inputs(card.bands)
    inputs[np.isin(card.bands, dropped_channels)] = np.nan
    accepts_any_size = not card.tile_size or card.tile_size > MAX_FIXED_SIZE
    probability = predict_array(predict_batch, inputs, card, accepts_any_size=accepts_any_size)
    return np.where(np.isnan(sample.bands[GREEN]), np.nan, probability)
