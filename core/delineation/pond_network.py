"""Runs the pond network, which outlines a small lake that is known to cover a pixel."""

import numpy as np
from rasterio.windows import Window

from ..array_types import FloatArray
from ..raster.windows import crop_or_pad, pad_window
from ..segmentation.inputs import build_input_tensor, get_required_bands
from ..segmentation.model import load_model
from ..segmentation.model_spec import BUNDLED_MODEL_DIRECTORY
from .lake_window import THRESHOLD, LakeWindow
from .masks import Pixel, select_component

POND_MODEL_PATH = BUNDLED_MODEL_DIRECTORY / "pond.onnx"


def predict_pond(lake_window: LakeWindow, pixel: Pixel) -> FloatArray | None:
    """Return lake probability `[H, W]`, or None unless a lake at `pixel` fits one tile."""
    model, window = load_model(str(POND_MODEL_PATH)), lake_window.window
    size = model.card.tile_size or 0
    row, column = pixel[0] + window.row_off, pixel[1] + window.col_off
    tile = Window(column - size // 2, row - size // 2, size, size)
    reflectance = lake_window.scene.read(tile, get_required_bands(model.card.bands))
    output = model.predict(build_input_tensor(model.card.bands, reflectance, None, tile))
    center = len(output) // 2
    pond = select_component(output > THRESHOLD, (center, center))
    if not pond.any() or pond.sum() > pond[1:-1, 1:-1].sum():
        return None
    probability = crop_or_pad(output, pad_window(tile, -model.output_margin), window, fill=0)
    return np.where(np.isnan(lake_window.spectra[0]), 0, probability)
