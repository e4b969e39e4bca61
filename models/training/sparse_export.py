"""Builds tarnnet's ONNX graph, which runs the head only on the cells that the gate selects."""

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.segmentation.card import CELL_BIAS_INPUT, CLOUD_OUTPUT, ModelCard
from ..architectures.tarnnet import CELL_SIZE, CONTEXT_STRIDE, HEAD_HALO, TarnNet
from .export import build_image_input, convert_to_onnx

MIN_GATE_PROBABILITY = 0.08  # below the threshold of suggestions
CHUNK_SIZE = 64  # cells that the head computes at once, which bounds memory

# The list of selected cells is padded to whole chunks, and is never empty.
SCATTER_GRAPH = f"""
scatter (float[bias_height,bias_width] {CELL_BIAS_INPUT})
    => (float[batch,1,height,width] probability)
<float[1,1] {CELL_BIAS_INPUT} = {{0}}, float min_probability = {{{MIN_GATE_PROBABILITY}}},
 int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] chunk_size = {{{CHUNK_SIZE}}},
 int64[1] flat_shape = {{-1}}, int64[3] chunks_shape = {{-1,{CHUNK_SIZE},3}},
 int64[2] cell_shape = {{{CELL_SIZE},{CELL_SIZE}}},
 int64[3] cells_shape = {{-1,{CELL_SIZE},{CELL_SIZE}}}>
{{
    cell_grid_shape = Shape (gate)
    cell_scores = Add (gate, {CELL_BIAS_INPUT})
    is_selected = GreaterOrEqual (cell_scores, min_probability)
    selected_indexes = NonZero (is_selected)
    cells = Transpose (selected_indexes)
    cell_count = Shape <end = 1> (cells)
    remainder = Mod (cell_count, chunk_size)
    padding_count = Sub (chunk_size, remainder)
    pads = Concat <axis = 0> (zero, zero, padding_count, zero)
    padded_cells = Pad (cells, pads)
    chunks = Reshape (padded_cells, chunks_shape)
    flat_inputs = Reshape (inputs, flat_shape)
    flat_context = Reshape (context_features, flat_shape)
    image_size = Shape <start = 2> (inputs)
    chunk_outputs = Scan <num_scan_inputs = 1> (chunks)
    padded_outputs = Reshape (chunk_outputs, cells_shape)
    cell_outputs = Slice (padded_outputs, zero, cell_count)
    tiled_shape = Concat <axis = 0> (cell_grid_shape, cell_shape)
    zeros = ConstantOfShape (tiled_shape)
    tiled = ScatterND (zeros, cells, cell_outputs)
    row_major = Transpose <perm = [0,1,3,2,4]> (tiled)
    batch_size = Shape <end = 1> (inputs)
    output_shape = Concat <axis = 0> (batch_size, one, image_size)
    probability = Reshape (row_major, output_shape)
}}
"""


class GateModule(nn.Module):
    """Outputs cloud probability, context features, and each cell's probability of any lake."""

    def __init__(self, network: TarnNet) -> None:
        super().__init__()
        self.unet = network.unet

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        context_features, gate_logits, cloud_logits = self.unet(*inputs)
        gate = functional.max_pool2d(gate_logits, CELL_SIZE // CONTEXT_STRIDE).sigmoid()[:, 0]
        return cloud_logits.sigmoid(), context_features, gate


class CellHeadModule(nn.Module):
    """Outputs lake probability in a chunk of cells, each given as (image, row, column)."""

    def __init__(self, network: TarnNet, channel_count: int) -> None:
        super().__init__()
        self.head = network.head
        self.channel_count = channel_count

    def forward(self, *inputs: Tensor) -> Tensor:
        cells, flat_inputs, flat_context, image_size = inputs
        context_channels = self.head.fusion.projection.in_channels
        logits = self.head(
            _gather_cells(flat_inputs, cells, image_size, self.channel_count, 1, HEAD_HALO),
            _gather_cells(flat_context, cells, image_size, context_channels, CONTEXT_STRIDE, 1),
        )
        return logits.sigmoid()[:, 0]


def _gather_cells(
    flat: Tensor, cells: Tensor, image_size: Tensor, channel_count: int, stride: int, halo: int
) -> Tensor:
    """Crop `cells`, with `halo`, from a flattened `[N, C, H / stride, W / stride]` tensor."""
    height, width = image_size // stride
    size = CELL_SIZE // stride
    offsets = torch.arange(-halo, size + halo)
    plane_offsets = (cells[:, :1] * channel_count + torch.arange(channel_count)) * height * width
    rows = (cells[:, 1:2] * size + offsets).clamp(min=0).minimum(height - 1)
    columns = (cells[:, 2:3] * size + offsets).clamp(min=0).minimum(width - 1)
    pixel_offsets = (rows[:, :, None] * width + columns[:, None]).flatten(1)
    values = flat.gather(0, (plane_offsets[:, :, None] + pixel_offsets[:, None]).flatten())
    return values.view(CHUNK_SIZE, channel_count, len(offsets), len(offsets))


def build_sparse_graph(network: TarnNet, card: ModelCard) -> onnx.ModelProto:
    """Return a graph whose outputs are lake probability and, at 1/4 resolution, cloud's."""
    image_input = build_image_input(card)
    output_names = [CLOUD_OUTPUT, "context_features", "gate"]
    model = convert_to_onnx(GateModule(network), {"inputs": image_input}, output_names)
    scatter_graph = onnx.parser.parse_graph(SCATTER_GRAPH)
    scan = next(node for node in scatter_graph.node if node.op_type == "Scan")
    scan.attribute.append(
        onnx.helper.make_attribute("body", _build_scan_body(network, image_input[0]))
    )
    scatter_graph.output.append(model.graph.output[0])
    del model.graph.output[:]
    model.graph.MergeFrom(scatter_graph)
    return model


def _build_scan_body(network: TarnNet, example: Tensor) -> onnx.GraphProto:
    dynamic_length = {0: torch.export.Dim.DYNAMIC}
    outer_inputs = {
        "flat_inputs": (example.flatten(), dynamic_length),
        "flat_context": (torch.zeros(example.numel() + 1), dynamic_length),
        "image_size": (torch.tensor(example.shape[2:]), {}),
    }
    inputs = {"cells": (torch.zeros(CHUNK_SIZE, 3, dtype=torch.int64), {}), **outer_inputs}
    body = convert_to_onnx(CellHeadModule(network, example.shape[1]), inputs, ["outputs"]).graph
    del body.input[1:]  # it reads these from the outer graph's scope
    body = onnx.compose.add_prefix_graph(body, "head/")
    outer_names = {f"head/{name}": name for name in outer_inputs}
    for node in body.node:
        node.input[:] = [outer_names.get(name, name) for name in node.input]
    return body
