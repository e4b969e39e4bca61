"""The mapping pipeline: from an open scene, or a probability raster, to an inventory."""

import json
import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import shapely
from rasterio.windows import Window

from ..common.errors import InputError, NoDataError, TarnmapError
from ..common.schema import MASK_UNKNOWN
from .classification.assignment import classify_and_assign_types
from .classification.features import validate_classification_inputs
from .classification.recording import Recording
from .inventory.builder import SourceMetadata, build_inventory
from .inventory.model import Inventory
from .observation import Observation
from .polygonize.calibration import CALIBRATION_TAG
from .polygonize.detection import Detections, LakeDetector
from .progress import SILENT, Progress
from .raster.blocks import list_blocks
from .raster.grid import Grid
from .raster.io import Raster, open_mask
from .scene.extraction import extract_scene
from .scene.reader import Scene
from .scene.source import DATE_TAG, METHOD_TAG, NAME_TAG, NOTES_TAG, SENSOR_TAG
from .segmentation.cloud import observe_window
from .segmentation.model import unload_models
from .segmentation.model_spec import ModelSpec
from .segmentation.segmenters import Segmenter, create_segmenter
from .terrain.dem import Terrain

log = logging.getLogger(__name__)

MAX_USEFUL_RESOLUTION_M = 60
# Only on a larger area does it pay to extract an archive, record the cover and unload the models.
LARGE_SCENE_PIXEL_COUNT = 3000**2


@dataclass(frozen=True)
class MappingOptions:
    """How probabilities become lakes."""

    threshold: float = 0.5  # the probability at the shoreline
    min_pixels: int = 3
    # In the raster's CRS. Only the lakes that intersect it are mapped, each of them whole.
    area_of_interest: shapely.Geometry | None = None


DEFAULT_OPTIONS = MappingOptions()


def run_pipeline(
    scene: Scene,
    terrain: Terrain | None,
    model_spec: ModelSpec,
    options: MappingOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
    *,
    classify: bool = True,
    glaciers: str | None = None,
    exhaustive: bool = False,
) -> Inventory:
    """Map `scene` with the method `model_spec` and, if `classify` is set, assign lake types.

    `glaciers` is a source of glacier outlines. `exhaustive` disables a model's cell gating.
    """
    if classify:
        _validate_classification(scene, glaciers)
    setup_end = 0.3 if model_spec.is_ndwi else 0  # Otsu's threshold takes a pass of its own
    mapping_end = 0.8 if classify else 1
    is_large = _count_mapped_pixels(scene.grid, options.area_of_interest) > LARGE_SCENE_PIXEL_COUNT
    with ExitStack() as stack:
        if is_large:
            scene = stack.enter_context(extract_scene(scene))
        setup_progress = progress.subrange(0, setup_end)
        segmenter = create_segmenter(
            model_spec, scene, terrain, exhaustive=exhaustive, progress=setup_progress
        )
        has_cover = is_large and options.area_of_interest is None
        recording = Recording(scene, has_cover) if classify else None
        mapping_progress = progress.subrange(setup_end, mapping_end)
        detections = _detect_lakes(scene, segmenter, options, mapping_progress, recording)
        method, provenance = segmenter.name, segmenter.provenance
        if is_large:
            del segmenter  # it references the model, whose buffers would add to those that follow
            unload_models()
        inventory = _build_scene_inventory(scene, terrain, detections, method, provenance, options)
        del detections
        if not classify:
            return inventory
        dem_path = terrain.path if terrain else None
        lakes = classify_and_assign_types(
            inventory.lakes, scene, dem_path, glaciers, progress.subrange(mapping_end, 1), recording
        )
    return replace(inventory, lakes=lakes)


def _count_mapped_pixels(grid: Grid, area_of_interest: shapely.Geometry | None) -> int:
    return sum(
        block.width * block.height
        for block in list_blocks(grid)
        if area_of_interest is None or area_of_interest.intersects(grid.subgrid(block).footprint)
    )


def _validate_classification(scene: Scene, glacier_source: str | None) -> None:
    """Fail before segmentation if the lakes could not be classified after it."""
    try:
        validate_classification_inputs(scene, glacier_source)
    except TarnmapError as error:
        raise InputError(f"{error} With --no-types, lakes are mapped without types.") from error


def map_scene(
    scene: Scene,
    terrain: Terrain | None,
    segmenter: Segmenter,
    options: MappingOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> Inventory:
    """Segment `scene` and return its lakes, measured but not classified.

    Raises `NoDataError` if the scene has no valid pixel in the area of interest.
    """
    detections = _detect_lakes(scene, segmenter, options, progress, None)
    return _build_scene_inventory(
        scene, terrain, detections, segmenter.name, segmenter.provenance, options
    )


def _detect_lakes(
    scene: Scene,
    segmenter: Segmenter,
    options: MappingOptions,
    progress: Progress,
    recording: Recording | None,
) -> Detections:
    grid = scene.grid
    if grid.resolution_m > MAX_USEFUL_RESOLUTION_M:
        log.warning("A resolution of %.0f m is too coarse for most lakes.", grid.resolution_m)

    def observe_block(padded_block: Window) -> Observation:
        with scene.cache_window(padded_block):
            observation = observe_window(scene, segmenter, padded_block)
            if recording:
                recording.record(padded_block, observation.probability > options.threshold)
        return observation

    detector = LakeDetector(
        grid,
        observe_block,
        options.threshold,
        options.min_pixels,
        segmenter.is_binary,
        segmenter.calibration,
        scene.band_indexes,
    )
    detections = detector.detect(options.area_of_interest, progress)
    if not detections.has_data:
        raise NoDataError(scene.source.name)
    return detections


def _build_scene_inventory(
    scene: Scene,
    terrain: Terrain | None,
    detections: Detections,
    method: str,
    provenance: dict[str, str],
    options: MappingOptions,
) -> Inventory:
    source = scene.source
    metadata = SourceMetadata(
        scene.grid, terrain, method, source.name, source.acquired, source.sensor
    )
    provenance = provenance | {"reflectance": " ".join(source.notes)}
    return build_inventory(detections, metadata, options.area_of_interest, provenance)


def map_raster(
    path: str,
    terrain: Terrain | None,
    options: MappingOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> Inventory:
    """Return the lakes of a single-band probability raster (0 to 1) or integer mask.

    The method, scene name, date and calibration come from the raster's tags, if it has them.
    """
    with Raster(path) as raster, ExitStack() as stack:
        if raster.dataset.count > 1:
            raise InputError(
                f"{raster.name} has {raster.dataset.count} bands; choose a probability raster or "
                "a mask, or use Map lakes on a scene."
            )
        if raster.is_mask:
            _reject_ambiguous_mask(raster)
            band = stack.enter_context(open_mask(path))
        else:
            band = raster.get_band()
        tags = raster.dataset.tags()
        detector = LakeDetector(
            raster.grid,
            lambda window: Observation(band.read(window).clip(0, 1)),
            options.threshold,
            options.min_pixels,
            raster.is_mask,
            json.loads(tags.get(CALIBRATION_TAG, "null")),
        )
        detections = detector.detect(options.area_of_interest, progress)
        if not detections.has_data:
            raise NoDataError(raster.name)
        metadata = SourceMetadata(
            raster.grid,
            terrain,
            method=tags.get(METHOD_TAG, "mask" if raster.is_mask else "probability"),
            scene_name=tags.get(NAME_TAG, Path(raster.name).stem),
            acquired=date.fromisoformat(tags[DATE_TAG]) if DATE_TAG in tags else None,
            sensor=tags.get(SENSOR_TAG),
        )
    provenance = {"reflectance": tags.get(NOTES_TAG, "")}
    return build_inventory(detections, metadata, options.area_of_interest, provenance)


def _reject_ambiguous_mask(raster: Raster) -> None:
    """Raise `InputError` if 255 is the only positive value: it may mean lake or unknown."""
    band = raster.get_band()  # a declared nodata value is NaN
    has_unknown_value = False
    for block in list_blocks(raster.grid):
        values = band.read(block)
        is_unknown_value = values == MASK_UNKNOWN
        if ((values > 0) & ~is_unknown_value).any():
            return
        has_unknown_value |= bool(is_unknown_value.any())
    if has_unknown_value:
        raise InputError(
            f"The only positive value in {raster.name} is {MASK_UNKNOWN}, which may mean lake or "
            "unknown; change it to 1 if it marks lakes, or declare it as the nodata value."
        )
