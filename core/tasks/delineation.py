"""Tasks that outline lakes at points: the job, and the review dock's queries."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...common.errors import InputError, ModelError
from ...common.model_names import DEFAULT_MODEL
from ...common.paths import get_display_name
from ...common.provenance import COVERAGE_KEY, SETTINGS_KEY, UNKNOWN_COVERAGE, serialize_settings
from ...jobs import queries
from ...jobs.delineation import UNUSED_POINTS_LAYER, DelineateLakes
from ..delineation import weights
from ..delineation.delineator import POINTS_METHOD, Delineator
from ..delineation.inventory import build_point_lakes, build_unused_points, group_rows_by_lake_id
from ..delineation.point_table import delineate_points
from ..geodesy import reproject
from ..inventory.builder import MIN_CONFIDENCE, SourceMetadata
from ..inventory.io import summarize_inventory, write_inventory
from ..inventory.model import Inventory
from ..progress import Progress
from ..review.context import get_review_context
from ..scene.loader import open_scene
from ..segmentation.model_spec import parse_model_spec
from ..segmentation.segmenters import create_segmenter
from ..terrain.dem import open_terrain
from ..vector.io import write_layer
from ..vector.points import read_points

log = logging.getLogger(__name__)


def delineate_lakes(job: DelineateLakes, progress: Progress) -> dict[str, float]:
    """Outline the lake at each point, and write the inventory and the unused points."""
    with open_scene(job.scene_spec) as scene, open_terrain(job.dem, scene.grid) as terrain:
        grid, source = scene.grid, scene.source
        points = read_points(job.points)
        locations = reproject(points.geometry.to_numpy(), points.crs, grid.projection)
        if not grid.footprint.intersects(locations).any():
            raise InputError(
                f"None of the {len(points)} points of {get_display_name(job.points)} lies in "
                f"{source.name}; check their coordinates, or choose a scene that covers them."
            )
        exclude = np.empty(0, object)
        if job.exclude:
            exclude = read_points(job.exclude).geometry.to_crs(grid.projection).to_numpy()
        segmenter = create_segmenter(parse_model_spec(DEFAULT_MODEL), scene, terrain)
        download_end = 0.3 if job.download_weights else 0
        weights_path = _resolve_weights(job, progress.subrange(0, download_end))
        metadata = SourceMetadata(
            grid, terrain, POINTS_METHOD, source.name, source.acquired, source.sensor
        )
        groups = group_rows_by_lake_id(points)
        with closing(Delineator(scene, segmenter, weights_path)) as delineator:
            point_lakes, reasons = delineate_points(
                delineator,
                locations,
                groups,
                exclude,
                job.search_radius,
                progress.subrange(download_end, 0.95),
            )
            lakes = build_point_lakes(point_lakes, points, delineator, metadata)
    unused_points = build_unused_points(
        points, groups, point_lakes, list(lakes["lake_id"]), reasons
    )
    for reason, count in unused_points["reason"].str.split(",").str[0].value_counts().items():
        log.warning("Unused points (%d): %s.", count, reason.rstrip("."))
    if weak_count := (lakes["confidence"] < MIN_CONFIDENCE).sum():
        log.warning("Outlines with a weak signal of water (%d) come first in review.", weak_count)
    provenance = segmenter.provenance | metadata.provenance
    provenance |= {
        "reflectance": " ".join(source.notes),
        COVERAGE_KEY: UNKNOWN_COVERAGE,  # only the surroundings of the points were searched
        SETTINGS_KEY: serialize_settings(job.get_settings()),
    }
    if weights_path:
        provenance["sam_sha256"] = weights.SHA256
    inventory = Inventory.from_lakes(lakes, provenance)
    write_inventory(job.output, inventory)
    write_layer(job.output, UNUSED_POINTS_LAYER, unused_points, "Point")
    return summarize_inventory(inventory) | {UNUSED_POINTS_LAYER: len(unused_points)}


def delineate_at_points(query: queries.DelineateQuery, _: Progress) -> dict[str, Any]:
    """Return the `outline` that the query's points select, its `method` and `is_provisional`."""
    context = get_review_context(query.inventory, query.settings)
    delineator = context.get_delineator(weights.find_weights(query.weights_directory))
    include, exclude = (
        reproject(
            shapely.points(np.reshape(xy, (-1, 2))), context.crs, context.scene.grid.projection
        )
        for xy in (query.include, query.exclude)
    )
    outline, frame = (
        context.decode_to_scene_crs([wkb])[0] if wkb else None
        for wkb in (query.outline, query.frame)
    )
    result = delineator.delineate_lake(
        list(include), list(exclude), outline, frame=frame, wait=False
    )
    return {
        "outline": context.to_inventory_crs(result.outline).wkb_hex,
        "method": result.method,
        "is_provisional": result.is_provisional,
    }


def encode_lakes(query: queries.EncodeLakesQuery, _: Progress) -> dict[str, Any]:
    """Start encoding the lakes' windows, and return the `pending_count` without waiting."""
    context = get_review_context(query.inventory, query.settings)
    delineator = context.get_delineator(weights.find_weights(query.weights_directory))
    outlines = context.decode_to_scene_crs(query.outlines)
    return {"pending_count": delineator.prepare_lakes(list(outlines))}


def get_weights_status(query: queries.WeightsStatusQuery, _: Progress) -> dict[str, Any]:
    """Describe the SAM weights. An unusable `weights_directory` raises `ModelError`."""
    try:
        if path := weights.find_weights(query.weights_directory):
            weights.read_weights(path)
    except ModelError:
        if query.weights_directory:
            raise
        path = None  # another download replaces a damaged file in the cache
    return _describe_weights(is_available=path is not None)


def download_sam_weights(_: queries.DownloadWeightsQuery, progress: Progress) -> dict[str, Any]:
    """Download the SAM weights, and describe them."""
    weights.download_weights(progress)
    return _describe_weights(is_available=True)


def _describe_weights(is_available: bool) -> dict[str, Any]:
    return {
        "is_available": is_available,
        "repository": weights.REPOSITORY,
        "licence": weights.LICENCE,
        "size_mb": round(weights.BYTE_COUNT / 1e6),
    }


def _resolve_weights(job: DelineateLakes, progress: Progress) -> Path | None:
    if job.download_weights and not job.weights:
        return weights.download_weights(progress)
    path = weights.find_weights(job.weights)
    if path:
        weights.read_weights(path)  # a wrong file fails now, not at the first large lake
    else:
        log.warning(
            "SAM 2.1 is not used, so frozen and shadowed lakes may be incomplete; "
            "--download-weights downloads it once."
        )
    return path
