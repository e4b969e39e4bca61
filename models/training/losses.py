"""Loss functions. Each takes a network and a batch, and returns a scalar."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..architectures.baselines import Mask2Former
from ..architectures.tarnnet import CONTEXT_STRIDE, TarnNet, gather_cells
from ..architectures.watersegdiff import WaterSegDiff
from .dataset import Batch

DICE_TILE_SIZE = 64
DICE_SMOOTHING = 30
DICE_WEIGHT = 0.15
HEAD_CELL_SIZE = 32
HEAD_CELL_FRACTION = 0.22
HEAD_WEIGHT = 0.5
GATE_WEIGHT = 0.5
GATE_POSITIVE_BONUS = 0.5  # a lake that the gate misses is lost; a false selection costs only time
CLOUD_WEIGHT = 0.15
MATCHING_LOSS_SCALE = 0.02  # brings the matching loss to the magnitude of the others


def compute_lake_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy, plus a Dice term by tile so that a single pond or false positive counts."""
    logits = logits.float()
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, batch.target, batch.weight)
    probability = logits.sigmoid()
    tile_count = max(logits.shape[-1] // DICE_TILE_SIZE, 1)

    def sum_tiles(values: Tensor) -> Tensor:
        tiles = (batch.weight * values).unflatten(3, (tile_count, -1))
        return tiles.unflatten(2, (tile_count, -1)).sum((3, 5))

    squared_error = sum_tiles((probability - batch.target) ** 2)
    magnitude = sum_tiles(probability**2 + batch.target**2)
    return cross_entropy + DICE_WEIGHT * (squared_error / (magnitude + DICE_SMOOTHING)).mean()


def compute_segmentation_loss(network: nn.Module, batch: Batch) -> Tensor:
    """The loss of a network whose only output is lake logits."""
    return compute_lake_loss(network(batch.inputs), batch)


def compute_tarnnet_loss(network: TarnNet, batch: Batch) -> Tensor:
    """The weighted sum of the lake, gate and cloud losses.

    The head takes most of the time, so it is trained on only a fraction of the cells.
    """
    context_features, gate_logits, cloud_logits = network.unet(batch.inputs)
    gate_target = functional.max_pool2d(batch.target, CONTEXT_STRIDE)
    gate_weight = functional.max_pool2d(batch.weight, CONTEXT_STRIDE)
    gate_loss = functional.binary_cross_entropy_with_logits(
        gate_logits.float(), gate_target, gate_weight * (1 + GATE_POSITIVE_BONUS * gate_target)
    )
    cloud = functional.avg_pool2d(batch.cloud, CONTEXT_STRIDE)
    cloud_loss = functional.binary_cross_entropy_with_logits(
        cloud_logits.float(), cloud.nan_to_num(), cloud.isfinite().float()
    )
    gate_error = (gate_logits.detach().float().sigmoid() - gate_target).abs()
    cells = _select_head_cells(gate_error * (gate_weight > 0), batch.target)
    cell_batch = batch._replace(
        target=gather_cells(batch.target, cells, HEAD_CELL_SIZE),
        weight=gather_cells(batch.weight, cells, HEAD_CELL_SIZE),
    )
    logits = network.compute_cell_logits(batch.inputs, context_features, cells, HEAD_CELL_SIZE)
    head_loss = compute_lake_loss(logits, cell_batch)
    return HEAD_WEIGHT * head_loss + GATE_WEIGHT * gate_loss + CLOUD_WEIGHT * cloud_loss


def _select_head_cells(gate_error: Tensor, target: Tensor) -> Tensor:
    """Draw (image index, row, column) cells, most often on shores and where the gate is wrong."""
    has_lake = functional.max_pool2d(target, HEAD_CELL_SIZE)
    has_land = functional.max_pool2d(1 - target, HEAD_CELL_SIZE)
    cell_error = functional.max_pool2d(gate_error, HEAD_CELL_SIZE // CONTEXT_STRIDE)
    weights = (0.04 + has_lake * (0.2 + has_land) + cell_error)[:, 0]
    return sample_pixels(weights, math.ceil(HEAD_CELL_FRACTION * weights.numel()))


def sample_pixels(weights: Tensor, count: int) -> Tensor:
    """Draw `count` (image index, row, column) positions from `weights`, `[N, H, W]`."""
    # Weighted sampling without replacement (Efraimidis and Spirakis 2006).
    keys = torch.rand_like(weights).log() / weights
    indexes = keys.flatten().topk(count).indices
    _, row_count, column_count = keys.shape
    rows = indexes // column_count
    return torch.stack([rows // row_count, rows % row_count, indexes % column_count], dim=1)


def compute_diffusion_loss(network: WaterSegDiff, batch: Batch) -> Tensor:
    """The mean lake loss of the denoiser and of its conditioning U-Net."""
    outputs = network.compute_training_logits(batch.inputs, batch.target)
    return torch.stack([compute_lake_loss(logits, batch) for logits in outputs]).mean()


def compute_mask2former_loss(network: Mask2Former, batch: Batch) -> Tensor:
    """The matching loss. It has no pixel weights, so unlabelled pixels become no-data."""
    is_unlabelled = batch.weight == 0
    inputs = batch.inputs.masked_fill(is_unlabelled, torch.nan)
    is_lake = (batch.target > 0.5) & ~is_unlabelled
    return MATCHING_LOSS_SCALE * network.compute_matching_loss(inputs, is_lake)
