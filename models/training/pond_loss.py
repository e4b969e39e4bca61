"""The loss of the pond network, on windows around simulated clicks."""

import torch
from torch import Tensor
from torch.nn import functional

from ..architectures import pond
from ..architectures.tarnnet import gather_cells
from .dataset import Batch
from .losses import sample_pixels

POINTS_PER_CROP = 2
LOCAL_AREA_SIZE = 31  # pixels
LOCAL_AREA_EXPONENT = 1.3
POND_LOSS_SCALE = 10  # pixels from the point, over which the loss weight falls by a factor of e


def compute_pond_loss(network: pond.PondNet, batch: Batch) -> Tensor:
    """Cross-entropy and soft IoU around points that are drawn in lakes, mostly in small ones."""
    is_lake = ((batch.target > 0.5) & (batch.weight > 0)).float()
    local_fraction = is_lake
    for kernel_size in ((LOCAL_AREA_SIZE, 1), (1, LOCAL_AREA_SIZE)):
        padding = [length // 2 for length in kernel_size]
        local_fraction = functional.avg_pool2d(local_fraction, kernel_size, 1, padding)
    centrality = functional.avg_pool2d(is_lake, 3, 1, 1) ** 2
    point_weights = is_lake * centrality / (local_fraction + 0.003) ** LOCAL_AREA_EXPONENT
    points = sample_pixels(point_weights[:, 0], POINTS_PER_CROP * len(is_lake))

    def crop_windows(images: Tensor, size: int, fill_value: float) -> Tensor:
        padded = functional.pad(images, [1] * 4, value=fill_value)
        return gather_cells(padded, points + padding_offsets, 1, size // 2)[..., :size, :size]

    padding_offsets = torch.arange(3, device=points.device).clamp(max=1)
    logits = network(crop_windows(batch.inputs, pond.INPUT_SIZE, torch.nan)).float()
    target = crop_windows(batch.target, pond.OUTPUT_SIZE, 0)
    proximity = (-pond.compute_point_distance(target.device) / POND_LOSS_SCALE).exp()
    is_known = crop_windows(batch.weight, pond.OUTPUT_SIZE, 0) > 0
    is_valid_point = crop_windows(is_lake, 1, 0)
    weight = is_valid_point * is_known * (proximity + 0.01)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weight)
    probability = logits.sigmoid()
    difference = (weight * (probability - target) ** 2).sum((1, 2, 3))
    union = (weight * (probability**2 + target**2 - probability * target)).sum((1, 2, 3))
    return 20 * cross_entropy + (difference / (union + 1)).mean()
