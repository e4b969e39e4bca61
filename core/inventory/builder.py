"""Construction of an inventory from the detections in a scene."""

from dataclasses import dataclass
from datetime import date
from itertools import compress

import numpy as np
import shapely
from geopandas import GeoDataFrame

from ...common.schema import Doubt, Truncation, encode_doubts
from ..array_types import BoolArray
from ..polygonize.calibration import Candidates
from ..polygonize.detection import Detections
from ..polygonize.uncertainty import estimate_uncertainty
from ..raster.grid import Grid
from ..terrain.dem import Terrain
from ..vector.io import build_features, make_valid_polygons
from .coverage import find_truncation, subtract_polygons
from .measurements import generate_lake_ids, measure_lakes
from .model import Inventory, build_lakes

# A lake beyond one of these limits gets an item in `doubt`.
MIN_CONFIDENCE = 0.9
MIN_PIXEL_COUNT = 10
MAX_SLOPE_DEG = 20
# A truncated lake may be certain, but its area is not, so it has at least this review priority.
TRUNCATED_PRIORITY = 0.05
DOUBTFUL_SHORE_PRIORITY = 0.5  # about that of a pond with the lowest confidence
# An expected wrong area of this size leaves a factor of 1 / e of the confidence in the priority.
PRIORITY_AREA_SCALE_KM2 = 0.05
CLOUD_ERROR_FRACTION = 0.1  # added to the area error of a lake that cloud cuts off


@dataclass(frozen=True)
class SourceMetadata:
    """The scene, terrain and method from which lakes were mapped."""

    grid: Grid
    terrain: Terrain | None
    method: str
    scene_name: str
    acquired: date | None
    sensor: str | None = None

    @property
    def provenance(self) -> dict[str, str]:
        """The entries for the provenance table."""
        entries = {
            "method": self.method,
            "scene": self.scene_name,
            "pixel_m": f"{self.grid.resolution_m:.3f}",
        }
        if self.acquired:
            entries["acquired"] = self.acquired.isoformat()
        if self.sensor:
            entries["sensor"] = self.sensor
        return entries


def build_inventory(
    detections: Detections,
    metadata: SourceMetadata,
    area_of_interest: shapely.Geometry | None,
    provenance: dict[str, str],
) -> Inventory:
    """Build an inventory in the scene's CRS. Without `area_of_interest`, it covers the scene."""
    grid = metadata.grid
    footprint = grid.footprint if area_of_interest is None else area_of_interest
    unseen = _build_unseen_layer(detections, footprint, grid)
    return Inventory.from_lakes(
        _build_candidate_layer(detections.lakes, metadata, unseen, generate_ids=True),
        provenance | metadata.provenance,
        suggestions=_build_candidate_layer(detections.suggestions, metadata, unseen),
        unseen=unseen,
        footprint=build_features(
            np.array([footprint]), grid.projection, {"scene": metadata.scene_name}
        ),
    )


def _build_unseen_layer(
    detections: Detections, footprint: shapely.Geometry, grid: Grid
) -> GeoDataFrame:
    polygon_counts = [len(polygons) for polygons in detections.unseen.values()]
    reasons = np.repeat(np.array(list(detections.unseen), object), polygon_counts)
    polygons = np.concatenate(list(detections.unseen.values()))
    polygons = make_valid_polygons(shapely.intersection(polygons, footprint))
    # A mapped lake was observed, even where the quality layer reports cloud.
    polygons = subtract_polygons(polygons, detections.lakes.components.polygons)
    has_area = shapely.area(polygons) > 0
    return build_features(polygons[has_area], grid.projection, {"reason": reasons[has_area]})


def _build_candidate_layer(
    candidates: Candidates,
    metadata: SourceMetadata,
    unseen: GeoDataFrame,
    generate_ids: bool = False,
) -> GeoDataFrame:
    components, grid = candidates.components, metadata.grid
    polygons = components.polygons
    measurements = measure_lakes(polygons, grid.projection, grid.resolution_m, metadata.terrain)
    half_pixel = abs(grid.transform.determinant) ** 0.5 / 2
    truncated_by = find_truncation(polygons, [grid.footprint.exterior], unseen, half_pixel)
    is_truncated = truncated_by != Truncation.NONE.value
    uncertainty = estimate_uncertainty(candidates)
    doubt_masks = {
        Doubt.WEAK_SIGNAL: candidates.confidence < MIN_CONFIDENCE,
        Doubt.VERY_SMALL: components.pixel_counts < MIN_PIXEL_COUNT,
        Doubt.STEEP_GROUND: measurements["slope_deg"].to_numpy() > MAX_SLOPE_DEG,
        **uncertainty.doubts,
        Doubt.TRUNCATED: is_truncated,
    }
    hidden_fraction = np.where(truncated_by == Truncation.CLOUD.value, CLOUD_ERROR_FRACTION, 0)
    uncertain_pixels = uncertainty.uncertain_area + hidden_fraction * components.pixel_counts
    pixel_area_km2 = grid.resolution_m**2 / 1e6
    expected_false_pixels = (1 - candidates.confidence) * components.pixel_counts
    wrong_area_km2 = (uncertainty.expected_wrong_area + expected_false_pixels) * pixel_area_km2
    priority = 1 - candidates.confidence * np.exp(-wrong_area_km2 / PRIORITY_AREA_SCALE_KM2)
    min_priority = np.select(
        [uncertainty.is_doubtful | (hidden_fraction > 0), is_truncated],
        [DOUBTFUL_SHORE_PRIORITY, TRUNCATED_PRIORITY],
    )
    columns = {
        **measurements,
        "area_error_km2": np.hypot(
            measurements["area_error_km2"].to_numpy(), uncertain_pixels * pixel_area_km2
        ).round(8),
        "confidence": candidates.confidence.round(4),
        "review_priority": np.maximum(priority, min_priority).round(4),
        "doubt": encode_doubt_masks(doubt_masks),
        "truncated_by": truncated_by,
        "method": metadata.method,
        "drawn_fraction": 0.0,
        "sensor": metadata.sensor,
        "scene": metadata.scene_name,
        "acquired": metadata.acquired,
    }
    if generate_ids:
        columns["lake_id"] = generate_lake_ids(measurements["longitude"], measurements["latitude"])
    return build_lakes(polygons, grid.projection, columns)


def encode_doubt_masks(masks: dict[Doubt, BoolArray]) -> list[str | None]:
    """Return each lake's `doubt`, from one mask `[N]` for each item; None if none applies."""
    texts = [doubt.value for doubt in masks]
    rows = zip(*(mask.tolist() for mask in masks.values()), strict=True)
    return [encode_doubts(compress(texts, row)) for row in rows]
