"""The tasks of `jobs.mapping`: mapping, its single steps, and evaluation."""

import json
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rasterio.windows import Window

from ...common.errors import InputError, NoDataError, ParameterError
from ...common.model_names import NDWI_METHOD
from ...common.provenance import SETTINGS_KEY, serialize_settings
from ...jobs.mapping import (
    CannyEdges,
    Evaluate,
    MapLakes,
    NdwiOtsu,
    Outline,
    Segment,
    SpectralIndex,
)
from ..array_types import GeometryArray
from ..evaluation import metrics
from ..evaluation.ground_truth import open_ground_truth, read_active_lakes
from ..inventory.io import read_inventory, summarize_inventory, write_inventory
from ..inventory.model import Inventory
from ..pipeline import MappingOptions, map_raster, run_pipeline
from ..polygonize.calibration import CALIBRATION_TAG
from ..polygonize.canny import CannyDetector, stitch_edge_lines, trace_edge_lines
from ..progress import Progress
from ..raster.blocks import LazyBand, list_blocks, map_blocks
from ..raster.components import add_border
from ..raster.io import Raster, write_band
from ..raster.streaming import stream_band
from ..review.transfer import transfer_review
from ..scene.indices import build_index_band
from ..scene.loader import open_scene
from ..scene.source import METHOD_TAG
from ..segmentation.model_spec import parse_model_spec
from ..segmentation.segmenters import NdwiSegmenter, create_segmenter
from ..terrain.dem import open_terrain
from ..vector.aoi import clip_to_grid, resolve_area_of_interest
from ..vector.io import build_features, write_layer

log = logging.getLogger(__name__)


def map_lakes(job: MapLakes, progress: Progress) -> dict[str, float]:
    """Map a scene's lakes, classify them if requested, and write the inventory."""
    previous = read_inventory(job.previous) if job.previous else None
    with open_scene(job.scene_spec) as scene, open_terrain(job.dem, scene.grid) as terrain:
        area_of_interest = resolve_area_of_interest(job.extent, job.area, scene.grid)
        inventory = run_pipeline(
            scene,
            terrain,
            parse_model_spec(job.model),
            MappingOptions(job.threshold, job.min_pixels, area_of_interest),
            progress.subrange(0, 0.9),
            classify=job.types,
            glaciers=job.glaciers,
            exhaustive=job.exhaustive,
        )
        inventory = _record_settings(inventory, job.get_settings())
        if previous:
            inventory = transfer_review(inventory, previous)
        if job.picture:
            # matplotlib is slow to import.
            from ..visualization.plots import plot_outlines_over_scene

            figure = plot_outlines_over_scene(scene, inventory.lakes, progress.subrange(0.9, 1))
            figure.savefig(job.picture)
    write_inventory(job.output, inventory)
    return summarize_inventory(inventory)


def _record_settings(inventory: Inventory, settings: Mapping[str, Any]) -> Inventory:
    provenance = inventory.provenance | {SETTINGS_KEY: serialize_settings(settings)}
    return replace(inventory, provenance=provenance)


def compute_spectral_index(job: SpectralIndex, progress: Progress) -> None:
    """Write a normalized difference index as a raster."""
    with open_scene(job.scene_spec) as scene:
        tags = scene.tags | {METHOD_TAG: job.index}
        with stream_band(scene.band_indexes, build_index_band(scene, job.index)) as index:
            write_band(job.output, index, job.index, progress, tags=tags)


def threshold_ndwi(job: NdwiOtsu, progress: Progress) -> dict[str, float]:
    """Write the mask of NDWI above Otsu's threshold, and return that threshold."""
    with open_scene(job.scene_spec) as scene:
        segmenter = NdwiSegmenter(scene, progress.subrange(0, 0.7))
        tags = scene.tags | {METHOD_TAG: segmenter.name}
        mask = LazyBand(scene.grid, segmenter.predict)
        write_band(job.output, mask, "water", progress.subrange(0.7, 1), as_mask=True, tags=tags)
    return {"threshold": segmenter.threshold}


def segment_scene(job: Segment, progress: Progress) -> None:
    """Write lake probability as a raster, tagged with the model's calibration."""
    spec = parse_model_spec(job.model)
    if spec.is_ndwi:
        raise ParameterError(
            f"--model {NDWI_METHOD} is not a network; choose a network, "
            f"or use {NdwiOtsu.title} (tarnmap {NdwiOtsu.command})."
        )
    with open_scene(job.scene_spec) as scene, open_terrain(job.dem, scene.grid) as terrain:
        segmenter = create_segmenter(spec, scene, terrain)
        tags = {METHOD_TAG: segmenter.name, CALIBRATION_TAG: json.dumps(segmenter.calibration)}
        with stream_band(scene.band_indexes, LazyBand(scene.grid, segmenter.predict)) as band:
            write_band(job.output, band, "lake probability", progress, tags=scene.tags | tags)


def outline_lakes(job: Outline, progress: Progress) -> dict[str, float]:
    """Write the inventory of a probability raster or a mask."""
    options = MappingOptions(job.threshold, job.min_pixels)
    with Raster(job.input) as raster, open_terrain(job.dem, raster.grid) as terrain:
        inventory = map_raster(job.input, terrain, options, progress.subrange(0, 0.9))
    # The setting `input` means the scene, which a review would try to open.
    inventory = _record_settings(inventory, job.get_settings() | {"input": None})
    write_inventory(job.output, inventory)
    return summarize_inventory(inventory)


def detect_edges(job: CannyEdges, progress: Progress) -> None:
    """Write Canny edges as a mask and, if requested, as lines."""
    if job.low > job.high:
        raise ParameterError(f"--low ({job.low:g}) is above --high ({job.high:g}); swap them.")
    with Raster(job.input) as raster:
        if raster.dataset.count > 1:
            raise InputError(
                f"{raster.name} has several bands; choose a mask, index or probability."
            )
        detector = CannyDetector(
            raster.get_band(), job.sigma, job.low, job.high, progress.subrange(0, 0.4)
        )
        edges = LazyBand(raster.grid, detector.read)
        write_band(job.output, edges, "edge", progress.subrange(0.4, 0.7), as_mask=True)
    if job.lines:
        _write_edge_lines(job.output, job.lines, progress.subrange(0.7, 0.9))


def _write_edge_lines(edge_mask_path: str, output_path: str, progress: Progress) -> None:
    with Raster(edge_mask_path) as raster:
        grid = raster.grid

        def trace_block(block: Window) -> GeometryArray:
            return trace_edge_lines(block, raster.read(add_border(block))[0] == 1)

        results = map_blocks(trace_block, list_blocks(grid), progress)
        lines = stitch_edge_lines([block_lines for _, block_lines in results], grid)
    write_layer(output_path, "edges", build_features(lines, grid.projection), "LineString")


def evaluate_lakes(job: Evaluate, progress: Progress) -> dict[str, Any]:
    """Return the metrics of mapped lakes against ground truth, and write the errors if asked."""
    scene_spec = job.resolve_scene_spec()
    with ExitStack() as stack:
        # A mask is evaluated on its own grid.
        scene = None
        if scene_spec and job.reference:
            scene = stack.enter_context(open_scene(scene_spec))
        ground_truth = stack.enter_context(open_ground_truth(job.mask, job.reference, scene))
        if ground_truth is None:
            raise ParameterError(
                "Give either a reference mask, or reference polygons and the scene."
            )
        lakes = read_active_lakes(job.input)
        mapped = clip_to_grid(lakes, ground_truth.grid)
        if len(lakes) and not len(mapped):
            raise InputError("The lakes lie outside the reference; choose the matching reference.")
        evaluation = metrics.evaluate_lakes(mapped.geometry.to_numpy(), ground_truth, progress)
    counts = evaluation.counts
    if not counts.pixel_count:
        raise NoDataError("The reference")
    if not counts.lake_count:
        log.warning("The reference has no lake pixels. In a mask, 1 is lake and 255 is unknown.")
    detections_by_size = metrics.get_detections_by_size(counts)
    for size_class, (detected_count, lake_count) in detections_by_size.items():
        log.info("Lakes of %s: %d of %d found.", size_class, detected_count, lake_count)
    if job.output:
        write_layer(job.output, "errors", evaluation.errors)
    details = {"found_by_size": detections_by_size, "counts": counts.to_dict()}
    return metrics.compute_metrics(counts) | details
