"""Tasks for the review dock's queries. Outlines are hexadecimal WKB in the inventory's CRS."""

import base64
import io
from contextlib import suppress
from typing import Any

import numpy as np
import pyogrio
import shapely

from ...common.errors import InputError
from ...common.paths import build_layer_uri
from ...common.provenance import find_setting_input
from ...common.schema import LayerName, Status
from ...jobs import queries
from ..classification.glaciers import read_nearby_glaciers
from ..geodesy import reproject
from ..inventory.io import read_provenance
from ..inventory.measurements import generate_lake_ids, measure_lakes
from ..progress import Progress
from ..review import refinement
from ..review.context import decode_outlines, get_review_context
from ..review.ranking import FEATURE_FIELDS, compute_priorities, detect_covered
from ..review.thumbnails import describe_basemap, render_lake_chips, sample_shadow_limits
from ..terrain.dem import Dem
from ..vector.io import read_polygons, read_table
from ..vector.tables import iter_rows

MIN_DIFFERENCE_FRACTION = 0.005  # of the lake's area, for an outline to count as an alternative
GLACIER_MARGIN_M = 2000
STORED_OUTLINE_SUFFIXES = {LayerName.ORIGINALS: ", as first mapped", LayerName.ALTERNATIVES: ""}


def build_basemap(query: queries.BasemapQuery, _: Progress) -> dict[str, Any]:
    """Return the scene's `vrt`, `stretch_limits` and `ndwi_ramp`, and `dem_vrt` or None."""
    context = get_review_context(query.inventory, query.settings)
    scene, dem_vrt = context.get_dated_scene(query.date_index), None
    if query.settings.dem:
        with suppress(InputError), Dem(query.settings.dem) as dem:  # the other views still work
            dem_vrt = dem.build_vrt(scene.grid)
    return describe_basemap(scene) | {"dem_vrt": dem_vrt}


def compute_shadow_stretch(query: queries.ShadowStretchQuery, _: Progress) -> dict[str, Any]:
    """Return `limits`: the minimum and maximum reflectance of each channel, or None."""
    context = get_review_context(query.inventory, query.settings)
    scene = context.get_dated_scene(query.date_index)
    area = reproject(shapely.box(*query.bounds), context.crs, scene.grid.projection)
    return {"limits": sample_shadow_limits(scene, area)}


def read_glacier_outlines(query: queries.GlaciersQuery, _: Progress) -> dict[str, Any]:
    """Return `flatgeobuf`: the recorded glaciers around the scene in base64, or None."""
    source = find_setting_input(read_provenance(query.inventory), "glaciers", query.inventory)
    if not source:
        return {"flatgeobuf": None}
    grid = get_review_context(query.inventory, query.settings).scene.grid
    glaciers = read_nearby_glaciers(source, grid, GLACIER_MARGIN_M)
    if glaciers.empty:
        return {"flatgeobuf": None}
    content = io.BytesIO()
    pyogrio.write_dataframe(glaciers, content, "glaciers", "FlatGeobuf", promote_to_multi=True)
    return {"flatgeobuf": base64.b64encode(content.getvalue()).decode()}


def list_covered_suggestions(query: queries.CoveredSuggestionsQuery, _: Progress) -> dict[str, Any]:
    """Return `fids`: the suggestions that accepted lakes cover."""
    suggestions, lakes = (
        pyogrio.read_dataframe(
            query.inventory, layer_name.value, columns=["status"], where=where, fid_as_index=True
        ).geometry
        for layer_name, where in (
            (LayerName.SUGGESTIONS, None),
            (LayerName.LAKES, f"status = '{Status.ACCEPTED}'"),
        )
    )
    is_covered = detect_covered(suggestions.to_numpy(), lakes.to_numpy())
    return {"fids": suggestions.index[is_covered].tolist()}


def render_chips(query: queries.ChipsQuery, _: Progress) -> dict[str, Any]:
    """Return `chips`: the `images` and `rings` of each outline."""
    context = get_review_context(query.inventory, query.settings)
    chips = [
        render_lake_chips(context.scene, context.terrain, lake, query.views)
        for lake in context.decode_to_scene_crs(query.outlines)
    ]
    return {"chips": chips}


def compute_shore_steps(query: queries.ShoreStepsQuery, _: Progress) -> dict[str, Any]:
    """Return nested `outlines`, smallest first, with the query's outline in the middle."""
    context = get_review_context(query.inventory, query.settings)
    (lake,) = context.decode_to_scene_crs([query.outline])
    outlines = refinement.compute_contour_offsets(
        context.scene, context.segmenter, lake, queries.SHORE_STEP_COUNT
    )
    return {"outlines": [context.to_inventory_crs(outline).wkb_hex for outline in outlines]}


def find_alternatives(query: queries.AlternativesQuery, _: Progress) -> dict[str, Any]:
    """Return `outlines` by label: those stored in the inventory, then those computed now."""
    context = get_review_context(query.inventory, query.settings)
    (lake,) = decode_outlines([query.outline])
    alternatives = _read_stored_outlines(query.inventory, lake)
    if query.settings.scene is not None:
        (scene_lake,) = context.decode_to_scene_crs([query.outline])
        computed = refinement.compute_alternative_outlines(
            context.scene, context.bundled_segmenters, scene_lake
        )
        for label, outline in computed.items():
            if outline.area > 0:
                alternatives.setdefault(label, context.to_inventory_crs(outline))
    distinct_outlines = {
        label: outline.wkb_hex
        for label, outline in alternatives.items()
        if outline.symmetric_difference(lake).area > MIN_DIFFERENCE_FRACTION * lake.area
    }
    return {"outlines": distinct_outlines}


def measure_outlines(query: queries.MeasurementsQuery, _: Progress) -> dict[str, Any]:
    """Return `lakes`: each outline's measured fields, with None for null, and an unused ID.

    Without a DEM, elevation and slope are omitted, so an edited lake keeps its values.
    """
    context = get_review_context(query.inventory, query.settings)
    if context.terrain:
        polygons, crs = context.decode_to_scene_crs(query.outlines), context.scene.grid.projection
        table = measure_lakes(polygons, crs, context.resolution_m, context.terrain)
    else:
        polygons = decode_outlines(query.outlines)
        table = measure_lakes(polygons, context.crs, context.resolution_m, None)
        table = table.drop(columns=["elevation_m", "slope_deg"])
    reserved_ids = np.concatenate(
        [
            read_table(query.inventory, layer_name.value, ["lake_id"])["lake_id"].to_numpy()
            for layer_name in (LayerName.LAKES, LayerName.ORIGINALS)
        ]
    )
    table["lake_id"] = generate_lake_ids(table["longitude"], table["latitude"], reserved_ids)
    return {"lakes": [dict(zip(table.columns, row, strict=True)) for row in iter_rows(table)]}


def rank_candidates(query: queries.RankingQuery, _: Progress) -> dict[str, Any]:
    """Return the candidates' `fids` and their updated `priorities`."""
    lakes = read_table(query.inventory, LayerName.LAKES.value, ["status", *FEATURE_FIELDS])
    priorities = compute_priorities(lakes)
    return {"fids": list(priorities), "priorities": list(priorities.values())}


def _read_stored_outlines(
    inventory_path: str, lake: shapely.Geometry
) -> dict[str, shapely.Geometry]:
    """Return the union of the stored outlines that overlap `lake`, for each layer and method."""
    outlines = {}
    for layer_name, label_suffix in STORED_OUTLINE_SUFFIXES.items():
        stored = read_polygons(build_layer_uri(inventory_path, layer_name), lake.bounds)
        polygons = stored.geometry.to_numpy()
        methods = stored["method"].fillna("").to_numpy()
        overlaps_lake = shapely.area(shapely.intersection(lake, polygons)) > 0
        for method in dict.fromkeys(methods[overlaps_lake]):
            parts = polygons[overlaps_lake & (methods == method)]
            outlines[f"{method or 'imported'}{label_suffix}"] = shapely.union_all(parts)
    return outlines
