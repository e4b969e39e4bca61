"""Every segmentation architecture: how to build, train, export and run it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ...core.segmentation.card import ModelCard
from ...core.segmentation.model_spec import BUNDLED_MODEL_DIRECTORY
from ..architectures import baselines, deepwatermap, pond, tarnnet, watersegdiff
from ..architectures.preprocessing import BANDS_AND_SLOPE, SIX_BANDS
from . import losses
from .dataset import Batch
from .export import build_dense_graph
from .pond_loss import compute_pond_loss
from .sparse_export import build_sparse_graph

# A network with global attention or pooling must be run on tiles of its training size.
FIXED_TILE_SIZE = 96
DEFAULT_CROP_SIZE = 128


@dataclass(frozen=True)
class Architecture:
    build: Callable[[bool, bool], nn.Module]  # arguments: is_small, pretrained
    card: ModelCard
    learning_rate_factor: float = 1
    crop_size: int = DEFAULT_CROP_SIZE
    compute_loss: Callable[[Any, Batch], Tensor] = losses.compute_segmentation_loss
    build_graph: Callable[[Any, ModelCard], onnx.ModelProto] = build_dense_graph


def _build_tarnnet(_is_small: bool, pretrained: bool) -> nn.Module:
    network = tarnnet.TarnNet()
    if pretrained:
        weights = torch.load(BUNDLED_MODEL_DIRECTORY / "tarnnet.pt", weights_only=True)
        network.load_state_dict(weights)
    return network


def _build_watnet(_is_small: bool, pretrained: bool) -> nn.Module:
    from ..architectures.watnet import WatNet  # timm is slow to import

    return WatNet(pretrained)


def _build_deepwatermap(is_small: bool, _pretrained: bool) -> nn.Module:
    channels = deepwatermap.SMALL_CHANNELS if is_small else deepwatermap.FULL_CHANNELS
    return deepwatermap.DeepWaterMap(channels)


def _build_watersegdiff(is_small: bool, _pretrained: bool) -> nn.Module:
    if is_small:
        return watersegdiff.WaterSegDiff(FIXED_TILE_SIZE, watersegdiff.SMALL_CHANNELS, 1)
    return watersegdiff.WaterSegDiff(FIXED_TILE_SIZE)


def _build_mask2former(is_small: bool, _pretrained: bool) -> nn.Module:
    return baselines.Mask2Former(is_small)


_PERU_CARD = ModelCard(
    bands=list(SIX_BANDS),
    optional_bands=("blue", "red", "swir1", "swir2"),
    tile_size=512,  # larger tiles would take more than 1 GB on two cores
    reach=16,
)
_HIMALAYA_CARD = _PERU_CARD.replace(
    bands=list(BANDS_AND_SLOPE), optional_bands=("blue", "red", "swir1", "slope")
)

ARCHITECTURES = {
    "tarnnet": Architecture(
        _build_tarnnet,
        _HIMALAYA_CARD.replace(
            tile_size=None, stride=tarnnet.CELL_SIZE, reach=tarnnet.RECEPTIVE_RADIUS
        ),
        compute_loss=losses.compute_tarnnet_loss,
        build_graph=build_sparse_graph,
    ),
    "watnet": Architecture(_build_watnet, _PERU_CARD.replace(half_precision=True), 0.5),
    "deepwatermap": Architecture(_build_deepwatermap, _PERU_CARD),
    "watersegdiff": Architecture(
        _build_watersegdiff,
        _PERU_CARD.replace(tile_size=FIXED_TILE_SIZE, diffusion_steps=4, diffusion_samples=3),
        learning_rate_factor=0.7,
        crop_size=FIXED_TILE_SIZE,
        compute_loss=losses.compute_diffusion_loss,
    ),
    "unet": Architecture(baselines.build_unet, _HIMALAYA_CARD.replace(half_precision=True), 0.6),
    "deeplabv3plus": Architecture(
        baselines.build_deeplabv3plus,
        _HIMALAYA_CARD.replace(tile_size=FIXED_TILE_SIZE),
        learning_rate_factor=0.6,
        crop_size=FIXED_TILE_SIZE,
    ),
    "mask2former": Architecture(
        _build_mask2former,
        _HIMALAYA_CARD.replace(tile_size=FIXED_TILE_SIZE),
        learning_rate_factor=0.2,
        crop_size=FIXED_TILE_SIZE,
        compute_loss=losses.compute_mask2former_loss,
    ),
}
# Not in `ARCHITECTURES`, since it cannot map a scene: it needs a point in the lake.
POND_ARCHITECTURE = Architecture(
    lambda _is_small, _pretrained: pond.PondNet(),
    _HIMALAYA_CARD.replace(
        tile_size=pond.INPUT_SIZE, summary="Outlines the lake at the center of its tile."
    ),
    crop_size=192,
    compute_loss=compute_pond_loss,
)
