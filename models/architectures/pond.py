"""The pond network: outlines the lake that is known to cover the center of its window."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .layers import ConvBlock
from .tarnnet import FEATURE_COUNT, FEATURE_HALO, DecoderBlock, make_output_conv, preprocess

OUTPUT_SIZE = 64
INPUT_SIZE = OUTPUT_SIZE + 2 * FEATURE_HALO  # the point is at index `INPUT_SIZE // 2`
PROXIMITY_SCALES = (2, 12)  # pixels


def compute_point_distance(device: torch.device | None = None) -> Tensor:
    """Return each output pixel's distance from the point, as `[1, 1, OUTPUT_SIZE, OUTPUT_SIZE]`."""
    offsets = torch.arange(OUTPUT_SIZE, device=device) - OUTPUT_SIZE // 2
    return (offsets[:, None] ** 2 + offsets**2).sqrt()[None, None]


class PondNet(nn.Module):
    """A U-Net from `[N, BANDS_AND_SLOPE, INPUT_SIZE, INPUT_SIZE]` to lake logits."""

    proximity: Tensor

    def __init__(self, channels: tuple[int, ...] = (16, 32, 48, 64)) -> None:
        super().__init__()
        proximity = [(-compute_point_distance() / scale).exp() for scale in PROXIMITY_SCALES]
        self.register_buffer("proximity", torch.cat(proximity, dim=1), persistent=False)
        # The extra channels are the features of the point, subtracted from every pixel's.
        self.stem = nn.Sequential(
            ConvBlock(2 * FEATURE_COUNT + len(PROXIMITY_SCALES), channels[0], kernel_size=1),
            ConvBlock(channels[0], channels[0]),
        )
        self.encoder = nn.ModuleList(
            nn.Sequential(ConvBlock(fine, coarse, stride=2), ConvBlock(coarse, coarse))
            for fine, coarse in pairwise(channels)
        )
        self.decoder = nn.ModuleList(
            DecoderBlock(coarse, fine) for coarse, fine in pairwise(reversed(channels))
        )
        self.classifier = nn.Sequential(
            ConvBlock(channels[0], channels[0]), make_output_conv(channels[0], 1)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        features = preprocess(inputs)
        center = slice(OUTPUT_SIZE // 2, OUTPUT_SIZE // 2 + 1)
        contrast = features - features[..., center, center]
        proximity = self.proximity.expand(len(inputs), -1, -1, -1)
        features = torch.cat([features, contrast, proximity], dim=1)
        features = self.stem(features.contiguous(memory_format=torch.channels_last))
        skip_connections = []
        for stage in self.encoder:
            skip_connections.append(features)
            features = stage(features)
        for block in self.decoder:
            features = block(features, skip_connections.pop())
        return self.classifier(features)
