"""Segmenters: lake probability for any window of a scene, independent of block boundaries."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from rasterio.windows import Window

from ...common.errors import ModelError, ParameterError
from ...common.model_names import ENSEMBLE_SEPARATOR, NDWI_METHOD
from ..array_types import FloatArray
from ..progress import SILENT, Progress
from ..raster.windows import crop_or_pad, get_relative_window, repeat_pixels
from ..scene.indices import compute_water_mask
from ..scene.reader import MAIN_BANDS, Reflectance, Scene
from ..terrain.dem import Terrain
from .inputs import build_input_tensor, get_required_bands
from .model import OnnxModel, load_model
from .model_spec import ModelSpec
from .tiling import SlidingWindowPredictor, TileRunner, get_context_window

log = logging.getLogger(__name__)

MAX_ZOOM = 4  # a scene is not resampled by more than this factor, up or down
ZOOM_TOLERANCE = 0.1  # nor if its resolution is within this fraction of the model's


class Segmenter(Protocol):
    """A segmentation method, bound to one scene."""

    @property
    def name(self) -> str:
        """The value of an inventory's `method` field."""

    @property
    def is_binary(self) -> bool:
        """Whether `predict` returns only 0 and 1, so that outlines follow pixel edges."""

    @property
    def calibration(self) -> Sequence[float] | None:
        """The weights of `polygonize.calibration.compute_confidence`, if there are any."""

    @property
    def parameter_count(self) -> int | None:
        """The number of trained parameters, if known."""

    @property
    def provenance(self) -> dict[str, str]:
        """The entries that identify the method in an inventory's provenance."""

    def predict(self, window: Window) -> FloatArray:
        """Return lake probability `[H, W]`, with NaN for no data and outside the scene."""

    def predict_with_cloud(self, window: Window) -> tuple[FloatArray, FloatArray | None]:
        """Return `predict(window)` and, if the method estimates it, cloud probability `[H, W]`."""


class NdwiSegmenter:
    """Thresholds NDWI by Otsu's method. The constructor reads the whole scene once."""

    name = NDWI_METHOD
    is_binary = True
    calibration = None
    parameter_count = None

    def __init__(self, scene: Scene, progress: Progress = SILENT) -> None:
        self._water_mask = compute_water_mask(scene, progress)
        self.threshold = self._water_mask.threshold
        self.provenance = {"method": self.name, "ndwi_threshold": f"{self.threshold:.4f}"}

    def predict(self, window: Window) -> FloatArray:
        """Return `[H, W]`: 1 for water, 0 for land and NaN for no data."""
        return self._water_mask.read(window)[0]

    def predict_with_cloud(self, window: Window) -> tuple[FloatArray, FloatArray]:
        """Return `predict(window)`, and 1 where the scene's quality layer has cloud, else 0."""
        water, is_cloud = self._water_mask.read(window)
        return water, is_cloud.astype(np.float32)


class OnnxSegmenter:
    """Runs one model. The constructor raises `TarnmapError` if a required input is missing."""

    is_binary = False

    def __init__(self, scene: Scene, terrain: Terrain | None, model: OnnxModel) -> None:
        _validate_model_inputs(scene, terrain, model)
        log.info("%s runs on %s.", model.name, model.device.name)
        self.model = model
        self.name = model.name
        self.calibration = model.card.calibration
        self.parameter_count = model.card.parameters
        self.provenance = {"method": model.name, "model_sha256": model.checksum}
        self._scene = scene
        self._terrain = terrain
        self._tile_predictor = self._create_tile_predictor()

    def predict(self, window: Window) -> FloatArray:
        """Return lake probability `[H, W]`, with NaN for no data and outside the scene."""
        return self.predict_with_cloud(window)[0]

    def predict_with_cloud(self, window: Window) -> tuple[FloatArray, FloatArray | None]:
        """Return `predict(window)` and, from an untiled model that has it, cloud probability."""
        context = window
        if not self._tile_predictor:
            context = get_context_window(window, self._scene.grid.window, self.model.card)
        reflectance = self._read_reflectance(context)
        first_band = next(iter(reflectance.values()))
        nodata_mask = np.isnan(crop_or_pad(first_band, context, window))
        if nodata_mask.all():
            return np.full(nodata_mask.shape, np.nan, np.float32), None
        if self._tile_predictor:
            return np.where(nodata_mask, np.nan, self._tile_predictor.read(window)), None
        inputs = build_input_tensor(self.model.card.bands, reflectance, self._terrain, context)
        region = get_relative_window(context, window.intersection(context))
        probability, cloud = self.model.predict_with_cloud(inputs[None], region)
        probability = np.where(nodata_mask, np.nan, crop_or_pad(probability[0], context, window))
        if cloud is not None:
            factor = context.width // cloud.shape[-1]
            cloud = crop_or_pad(repeat_pixels(cloud[0], factor), context, window)
            cloud[nodata_mask] = 0
        return probability, cloud

    def _read_reflectance(self, window: Window) -> Reflectance:
        """Read the model's bands after the main bands, whose NaN values mark no data."""
        return self._scene.read(window, get_required_bands([*MAIN_BANDS, *self.model.card.bands]))

    def _create_tile_predictor(self) -> SlidingWindowPredictor | None:
        """Return None if the model needs neither a tile size nor resampling."""
        model, scene, terrain = self.model, self._scene, self._terrain
        zoom = _compute_zoom(model, scene.grid.resolution_m)
        if not model.card.tile_size and zoom == 1:
            return None

        def read_inputs(window: Window) -> FloatArray:
            reflectance = scene.read(window, get_required_bands(model.card.bands))
            return build_input_tensor(model.card.bands, reflectance, terrain, window)

        runner = TileRunner(
            model.predict_batch,
            read_inputs,
            scene.grid.window,
            model.card,
            model.accepts_any_size,
            zoom,
            model.output_margin,
        )
        return runner.create_predictor(model.get_batch_size(runner.model_tile_size))


def _validate_model_inputs(scene: Scene, terrain: Terrain | None, model: OnnxModel) -> None:
    card = model.card
    if card.chip_size:
        raise ModelError(f"{model.name} is a lake type classifier; use it with Lake types instead.")
    required_channels = [name for name in card.bands if name not in card.optional_bands]
    scene.require_bands(get_required_bands(required_channels), model.name)
    if "slope" in required_channels and not terrain:
        raise ParameterError(f"{model.name} needs a DEM; give --dem, or choose another network.")


def _compute_zoom(model: OnnxModel, scene_resolution_m: float) -> float:
    """Return the number of model pixels per scene pixel along one axis; 1 for no resampling."""
    model_resolution_m = model.card.resolution_m
    if model_resolution_m is None:
        return 1
    zoom = scene_resolution_m / model_resolution_m
    if not 1 / MAX_ZOOM <= zoom <= MAX_ZOOM:
        log.warning(
            "%s expects a resolution of %g m and may be inaccurate at the scene's %.0f m.",
            model.name,
            model_resolution_m,
            scene_resolution_m,
        )
        return 1
    return 1 if abs(zoom - 1) < ZOOM_TOLERANCE else zoom


@dataclass(frozen=True)
class EnsembleSegmenter:
    """Averages the probabilities of several models."""

    members: Sequence[OnnxSegmenter]

    is_binary = False
    calibration = None  # a member's calibration does not apply to the mean

    @property
    def name(self) -> str:
        return ENSEMBLE_SEPARATOR.join(member.name for member in self.members)

    @property
    def parameter_count(self) -> int | None:
        return sum(member.parameter_count or 0 for member in self.members) or None

    @property
    def provenance(self) -> dict[str, str]:
        checksums = [member.model.checksum for member in self.members]
        return {"method": self.name, "model_sha256": ENSEMBLE_SEPARATOR.join(checksums)}

    def predict(self, window: Window) -> FloatArray:
        """Return the mean lake probability `[H, W]`, with NaN for no data."""
        return self.predict_with_cloud(window)[0]

    def predict_with_cloud(self, window: Window) -> tuple[FloatArray, FloatArray | None]:
        """Return `predict(window)`, and the mean cloud probability of the members that have it."""
        outputs = [member.predict_with_cloud(window) for member in self.members]
        probability = np.mean([lake for lake, _ in outputs], axis=0)
        clouds = [cloud for _, cloud in outputs if cloud is not None]
        return probability, np.mean(clouds, axis=0) if clouds else None


def create_segmenter(
    spec: ModelSpec,
    scene: Scene,
    terrain: Terrain | None,
    *,
    exhaustive: bool = False,
    progress: Progress = SILENT,
) -> Segmenter:
    """Create the segmenter for `spec`.

    `exhaustive` disables cell gating. `progress` reports the pass that finds the NDWI threshold.
    """
    if spec.is_ndwi:
        return NdwiSegmenter(scene, progress)
    members = [
        OnnxSegmenter(scene, terrain, replace(load_model(member), is_exhaustive=exhaustive))
        for member in spec.members
    ]
    return members[0] if len(members) == 1 else EnsembleSegmenter(members)
