"""The review dock's requests to the engine. Outlines are hexadecimal WKB in the lakes' CRS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..common.provenance import InventorySettings, SceneSpec
from ..common.schema import View
from .base import Job

SHORE_STEP_COUNT = 10  # on each side of the current outline


@dataclass(frozen=True, kw_only=True)
class Query(Job):
    """Base class of jobs that write no file and are not listed in the toolbox."""

    inventory: str
    settings: InventorySettings

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**values, "settings": InventorySettings.from_dict(values["settings"])})


@dataclass(frozen=True, kw_only=True)
class BasemapQuery(Query):
    """Requests the scene as a VRT for the map canvas, with its contrast stretch limits."""

    command = "basemap"
    task = "core.tasks.queries:build_basemap"

    date_index: int | None = None  # of an earlier date, as in `HistoryQuery`


@dataclass(frozen=True, kw_only=True)
class ShadowStretchQuery(Query):
    """Requests `limits`: each channel's stretch limits for the dark ground within `bounds`."""

    command = "shadow_stretch"
    task = "core.tasks.queries:compute_shadow_stretch"

    bounds: list[float]  # xmin, ymin, xmax and ymax
    date_index: int | None = None


@dataclass(frozen=True, kw_only=True)
class GlaciersQuery(Query):
    """Requests `flatgeobuf`: the glacier outlines that were given, in base64, or None."""

    command = "glacier_outlines"
    task = "core.tasks.queries:read_glacier_outlines"


@dataclass(frozen=True, kw_only=True)
class HistoryQuery(Query):
    """Requests the lake's area and outline on each `earlier` date and on the `current` one.

    `earlier` starts with the most recent date. `earlier_chip` shows `earlier[date_index]`, and
    `current_chip` shows the same ground. `missing_name` is an inventory that was not found.
    """

    command = "lake_history"
    task = "core.tasks.history_queries:describe_lake_history"

    outline: str
    date_index: int = 0


@dataclass(frozen=True, kw_only=True)
class CoveredSuggestionsQuery(Query):
    """Requests `fids`: the undecided suggestions that accepted lakes cover."""

    command = "covered_suggestions"
    task = "core.tasks.queries:list_covered_suggestions"


@dataclass(frozen=True, kw_only=True)
class ChipsQuery(Query):
    """Requests `chips`: for each outline, base64 RGBA `images` by view, and its `rings`."""

    command = "chips"
    task = "core.tasks.queries:render_chips"

    outlines: list[str]
    views: list[View]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return super().from_dict({**values, "views": [View(view) for view in values["views"]]})


@dataclass(frozen=True, kw_only=True)
class ShoreStepsQuery(Query):
    """Requests `outlines`: the outline shrunk and grown in steps along the image's contours."""

    command = "shore_steps"
    task = "core.tasks.queries:compute_shore_steps"

    outline: str


@dataclass(frozen=True, kw_only=True)
class AlternativesQuery(Query):
    """Requests `outlines`: the same lake as other methods map it, by method."""

    command = "alternatives"
    task = "core.tasks.queries:find_alternatives"

    outline: str


@dataclass(frozen=True, kw_only=True)
class DelineateQuery(Query):
    """Requests `outline` and `method`: the lake that the [x, y] points select.

    With `outline`, the points add to it and remove from it. If the response `is_provisional`, the
    window is still being encoded, and the same query gives a better outline later.
    """

    command = "delineate_at_points"
    task = "core.tasks.delineation:delineate_at_points"

    include: list[list[float]]
    exclude: list[list[float]]
    outline: str | None = None
    frame: str | None = None  # without `outline`: the outline around which the lake is expected
    weights_directory: str | None = None


@dataclass(frozen=True, kw_only=True)
class EncodeLakesQuery(Query):
    """Starts encoding the lakes' windows in the background, and requests `pending_count`."""

    command = "encode_lakes"
    task = "core.tasks.delineation:encode_lakes"

    outlines: list[str]
    weights_directory: str | None = None


@dataclass(frozen=True, kw_only=True)
class WeightsStatusQuery(Job):
    """Requests `is_available`, `repository`, `licence` and `size_mb` of the SAM weights."""

    command = "weights_status"
    task = "core.tasks.delineation:get_weights_status"

    weights_directory: str | None = None


@dataclass(frozen=True, kw_only=True)
class DownloadWeightsQuery(Job):
    """Downloads the SAM weights, and requests their status. Needs the user's confirmation."""

    command = "download_weights"
    task = "core.tasks.delineation:download_sam_weights"


@dataclass(frozen=True, kw_only=True)
class MeasurementsQuery(Query):
    """Requests `lakes`: for each outline, its measured fields and an unused `lake_id`."""

    command = "measurements"
    task = "core.tasks.queries:measure_outlines"

    outlines: list[str]


@dataclass(frozen=True, kw_only=True)
class RankingQuery(Query):
    """Requests the candidates' `fids` and `priorities`, given the decisions so far."""

    command = "ranking"
    task = "core.tasks.queries:rank_candidates"


@dataclass(frozen=True, kw_only=True)
class DiagnosticsQuery(Job):
    """Requests `lines`: the output of `tarnmap doctor`."""

    command = "diagnostics"
    task = "core.runtime.diagnostics:run_diagnostics"


@dataclass(frozen=True, kw_only=True)
class ObservationChipsQuery(Query):
    """Requests `chips`: the ground around `outline` in each of `scene_paths`, optical or radar.

    A chip has `image` (base64 RGBA), `width`, `height`, `crs` (WKT) and `transform` (GDAL's), or
    only `error` if its scene is no longer available. `inventory` is an output of `monitor`.
    """

    command = "observation_chips"
    task = "core.tasks.monitoring_queries:render_observation_chips"

    scene_paths: list[str]  # values of the observations' field `scene_path`
    outline: str


@dataclass(frozen=True, kw_only=True)
class ObservationAreaQuery(Query):
    """Requests `area_km2` and `area_error_km2` of an outline drawn on an observation's scene."""

    command = "observation_area"
    task = "core.tasks.monitoring_queries:measure_observation"

    scene_path: str
    outline: str  # an empty string for an empty basin


@dataclass(frozen=True, kw_only=True)
class ScenePreviewQuery(Job):
    """Requests a scene's `sensor`, `date`, `layers`, `bands`, `scaling`, `notes` and `image`.

    If the scene needs an option, `error` says so, and what depends on the option is empty.
    """

    command = "scene_preview"
    task = "core.tasks.scene_preview:preview_scene"

    scene: SceneSpec

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**values, "scene": SceneSpec(**values["scene"])})


QUERIES: tuple[type[Job], ...] = (
    DiagnosticsQuery,
    ScenePreviewQuery,
    BasemapQuery,
    ShadowStretchQuery,
    GlaciersQuery,
    HistoryQuery,
    CoveredSuggestionsQuery,
    ChipsQuery,
    ShoreStepsQuery,
    AlternativesQuery,
    DelineateQuery,
    EncodeLakesQuery,
    WeightsStatusQuery,
    DownloadWeightsQuery,
    MeasurementsQuery,
    RankingQuery,
    ObservationChipsQuery,
    ObservationAreaQuery,
)
