"""The provenance that an inventory records: its format version, inputs and settings."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from .errors import InputError
from .model_names import make_model_paths_absolute
from .paths import is_url, join_dem_paths, parse_layer_uri, split_dem_paths, strip_url_query

FORMAT_VERSION = 2
FORMAT_VERSION_KEY = "format_version"
# This entry says that the lakes are only some of those in an area that is not recorded.
COVERAGE_KEY, UNKNOWN_COVERAGE = "coverage", "unknown"
DETECTION_LIMIT_KEY = "detection_limit_km2"
TABLES_KEY = "tables"  # the tables that Tarnmap wrote, as JSON; any other is a user's
MIN_DETECTABLE_PIXELS = 4  # a smaller lake may fill no pixel, depending on its position
SETTINGS_KEY = "settings"
SCENE_OPTIONS = ("bands", "scale", "offset", "sensor", "date")
# The settings whose values are paths, apart from `model`.
PATH_SETTINGS = ("input", "scene", "scenes", "dem", "glaciers", "previous", "area", "spectra")


@dataclass(frozen=True)
class SceneSpec:
    """A scene's path, and the options that override what is detected."""

    path: str
    bands: str | None = None  # such as "blue=1,green=2,red=3,nir=4"
    scale: float | None = None  # reflectance = value × scale + offset
    offset: float | None = None
    sensor: str | None = None  # a key of SENSORS
    date: str | None = None  # of acquisition, such as "2024-09-30"

    @classmethod
    def from_settings(cls, path: str, settings: Mapping[str, Any]) -> Self:
        """Return the scene at `path`, with the options that `settings` holds."""
        return cls(path, **{name: settings.get(name) for name in SCENE_OPTIONS})

    def to_settings(self) -> dict[str, Any]:
        """Return the fields under the keys that an inventory's settings use."""
        return {"input": self.path} | {name: getattr(self, name) for name in SCENE_OPTIONS}


@dataclass(frozen=True)
class InventorySettings:
    """The inputs from which an inventory was mapped. `scene` and `dem` are None unless found."""

    scene: SceneSpec | None = None
    dem: str | None = None
    model: str | None = None
    recorded_scene: SceneSpec | None = None  # as stored, even if its path no longer exists

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Invert `dataclasses.asdict`."""
        scenes = {
            name: SceneSpec(**values[name]) for name in ("scene", "recorded_scene") if values[name]
        }
        return cls(**{**values, **scenes})

    def with_scene(self, path: str) -> Self:
        """Return a copy whose scene is at `path`, with the recorded scene options."""
        scene = self.scene or self.recorded_scene or SceneSpec(path)
        return replace(self, scene=replace(scene, path=path))

    def require_scene(self) -> SceneSpec:
        """Return `scene`, or raise `InputError` if it was not found."""
        if self.scene is None:
            raise InputError("The inventory's scene is not where it was; choose the scene as well.")
        return self.scene


def check_format_version(provenance: Mapping[str, str], name: str) -> None:
    """Raise `InputError` if the inventory `name` has a format newer than `FORMAT_VERSION`."""
    if int(provenance.get(FORMAT_VERSION_KEY, 0)) > FORMAT_VERSION:
        raise InputError(f"{name} was saved by a newer Tarnmap; upgrade to open it.")


def serialize_settings(settings: Mapping[str, Any]) -> str:
    """Return `settings` as JSON, with absolute paths and without None values or URL tokens."""
    recorded = {
        name: _normalize_setting(name, value)
        for name, value in settings.items()
        if value is not None
    }
    return json.dumps(recorded, ensure_ascii=False)


def read_settings(provenance: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings as they were recorded; empty if there are none."""
    return json.loads(provenance.get(SETTINGS_KEY) or "{}")


def get_detection_limit_km2(provenance: Mapping[str, str], resolution_m: float) -> float:
    """Return the area below which the absence of a lake from an inventory is no evidence."""
    if DETECTION_LIMIT_KEY in provenance:
        return float(provenance[DETECTION_LIMIT_KEY])
    pixel_count = max(MIN_DETECTABLE_PIXELS, read_settings(provenance).get("min_pixels", 0))
    return pixel_count * resolution_m**2 / 1e6


def remove_local_paths(provenance: Mapping[str, str]) -> dict[str, str]:
    """Return `provenance` without the settings that may hold a path, for distribution."""
    settings = {
        name: value
        for name, value in read_settings(provenance).items()
        if name not in (*PATH_SETTINGS, "model") and not re.search(r"[/\\]", str(value))
    }
    public = {key: value for key, value in provenance.items() if key != SETTINGS_KEY}
    return public | ({SETTINGS_KEY: json.dumps(settings, ensure_ascii=False)} if settings else {})


def resolve_settings(provenance: Mapping[str, str], inventory_uri: str) -> InventorySettings:
    """Locate the recorded scene and DEM: at their recorded paths, or else beside the inventory."""
    settings = read_settings(provenance)
    inventory_path = Path(parse_layer_uri(inventory_uri).path)
    scene = recorded_scene = None
    if settings.get("input"):
        recorded_scene = SceneSpec.from_settings(settings["input"], settings)
        if scene_path := _find_input(recorded_scene.path, inventory_path):
            scene = replace(recorded_scene, path=scene_path)
    dem = _find_dem(settings["dem"], inventory_path) if settings.get("dem") else None
    return InventorySettings(scene, dem, settings.get("model"), recorded_scene)


def find_recorded_input(recorded_uri: str, inventory_uri: str) -> str | None:
    """Locate a recorded `PATH` or `PATH|layername=NAME`: there, or else beside the inventory."""
    recorded_path = parse_layer_uri(recorded_uri).path
    path = _find_input(recorded_path, Path(parse_layer_uri(inventory_uri).path))
    return path and path + recorded_uri.removeprefix(recorded_path)


def find_setting_input(provenance: Mapping[str, str], name: str, inventory_uri: str) -> str | None:
    """Locate the input that the setting `name` records; None if it is unset or not found."""
    recorded_uri = read_settings(provenance).get(name)
    return find_recorded_input(recorded_uri, inventory_uri) if recorded_uri else None


def get_recorded_file_name(path: str) -> str:
    """Return the last component of a path that was recorded on any operating system."""
    return PureWindowsPath(strip_url_query(path)).name


def _normalize_setting(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if name == "dem":
        return join_dem_paths(_normalize_setting("input", path) for path in split_dem_paths(value))
    if is_url(value):
        return strip_url_query(value)
    if name == "model":
        return make_model_paths_absolute(value)
    if name in PATH_SETTINGS and Path(value).exists():
        return str(Path(value).resolve())
    return value


def _find_dem(recorded_dem: str, inventory_path: Path) -> str | None:
    paths = [_find_input(path, inventory_path) for path in split_dem_paths(recorded_dem)]
    return join_dem_paths(filter(None, paths)) if all(paths) else None


def _find_input(recorded_path: str, inventory_path: Path) -> str | None:
    sibling_path = inventory_path.parent / get_recorded_file_name(recorded_path)
    for path in (Path(recorded_path), sibling_path):
        if path.exists():
            return str(path)
    return None
