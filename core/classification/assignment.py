"""Assignment of classifications to lakes, preserving every value that an analyst has set."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from ...common.lake_edits import list_analyst_type_fields, resolve_types
from ...common.schema import (
    ANALYST_TYPE_REASON,
    LAKE_FIELDS,
    TYPE_FIELDS,
    UNKNOWN,
    FieldType,
    LakeType,
    decode_machine_type,
    encode_machine_type,
)
from ..progress import Progress
from ..scene.reader import Scene
from .features import compute_lake_features
from .lake_features import LakeFeatures
from .recording import Recording
from .rules import Classification, classify_by_rules

STORED_FIELDS = (*TYPE_FIELDS, "machine_type", "glacier_id")
ASSIGNED_FIELDS = (*STORED_FIELDS, "type_reason", "type_confidence")
ANALYST_DAM_REASON = "no ice was found, but an analyst has set an ice dam"
# Inventory field: (attribute of LakeFeatures, decimals).
FEATURE_FIELDS = {
    "glacier_distance_m": ("glacier_distance_m", 0),
    "flow_distance_m": ("upstream_ice_distance_m", 0),
    "catchment_ice_share": ("catchment_ice_fraction", 3),
}


def classify_and_assign_types(
    lakes: GeoDataFrame,
    scene: Scene | None,
    dem_path: str | None,
    glacier_source: str | None,
    progress: Progress,
    recording: Recording | None = None,
) -> GeoDataFrame:
    """Compute the lakes' features, classify them by the rules, and assign the result."""
    features = compute_lake_features(lakes, scene, dem_path, glacier_source, progress, recording)
    lakes = assign_types(lakes, features, map(classify_by_rules, features))
    return _assign_surfaces(lakes, features, scene) if scene and features else lakes


def assign_types(
    lakes: GeoDataFrame, features: Sequence[LakeFeatures], classifications: Iterable[Classification]
) -> GeoDataFrame:
    """Return `lakes` with one classification assigned to each row.

    A value that differs from `machine_type` is an analyst's, and is preserved. If `features` is
    not empty, its distances and ice fractions are stored too, with NaN for infinity.
    """
    rows = lakes[list(STORED_FIELDS)].to_dict("records")
    records = [
        _resolve_type_fields(row, result) for row, result in zip(rows, classifications, strict=True)
    ]
    columns = {}
    for name in ASSIGNED_FIELDS:
        dtype = "str" if LAKE_FIELDS[name].dtype == FieldType.TEXT else float
        columns[name] = pd.Series([record[name] for record in records], lakes.index, dtype)
    if features:
        for name, (attribute, decimals) in FEATURE_FIELDS.items():
            numbers = np.array([getattr(lake, attribute) for lake in features]).round(decimals)
            columns[name] = np.where(np.isfinite(numbers), numbers, np.nan)
    return lakes.assign(**columns)


def _assign_surfaces(
    lakes: GeoDataFrame, features: Sequence[LakeFeatures], scene: Scene
) -> GeoDataFrame:
    """Fill in each unknown `surface`, unless the lake was mapped on another date than `scene`."""
    is_assigned = lakes["surface"].fillna(UNKNOWN) == UNKNOWN
    if acquired := scene.source.acquired:
        is_assigned &= lakes["acquired"].isna() | (lakes["acquired"] == pd.Timestamp(acquired))
    surfaces = pd.Series([lake.surface for lake in features], lakes.index, "str")
    return lakes.assign(surface=surfaces.where(is_assigned, lakes["surface"]))


def _resolve_type_fields(lake: Mapping[str, Any], result: Classification) -> dict[str, object]:
    """Return one lake's `ASSIGNED_FIELDS`, from its `STORED_FIELDS` and a classification."""
    analyst_values = {
        name: lake[name] if isinstance(lake[name], str) and lake[name] else UNKNOWN
        for name in list_analyst_type_fields(lake)
    }
    values = result.lake_type.value, result.relation.value, result.dam.value
    automatic = dict(zip(TYPE_FIELDS, values, strict=True))
    if any(automatic[name] != value for name, value in analyst_values.items() if name != "dam"):
        # The automatic values follow from a type or a relation that the analyst has overruled.
        automatic = dict.fromkeys(TYPE_FIELDS, UNKNOWN)
    resolved = resolve_types(automatic | analyst_values, list(analyst_values))

    confidence, reason = result.confidence, result.reason
    if analyst_values.keys() - {"dam"}:
        confidence, reason = None, ANALYST_TYPE_REASON
    elif resolved["lake_type"] != result.lake_type:
        confidence, reason = None, ANALYST_DAM_REASON
    # An analyst's field keeps its previous automatic value, so that it still differs next time.
    previous = decode_machine_type(lake["machine_type"])
    machine_type = resolved | {
        name: previous[name] for name, value in analyst_values.items() if resolved[name] == value
    }
    glacier_id = result.glacier_id or lake["glacier_id"]
    return {
        **resolved,
        "machine_type": encode_machine_type(machine_type),
        "glacier_id": None if resolved["lake_type"] == LakeType.OTHER else glacier_id,
        "type_reason": reason,
        "type_confidence": math.nan if confidence is None else confidence,
    }
