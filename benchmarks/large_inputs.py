"""Times the commands on 100,000 lakes and on 20 dates. `speed.py --only large` runs it."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS

from tarnmap.core.inventory.io import write_inventory
from tarnmap.core.inventory.model import Inventory
from tarnmap.core.inventory.normalize import normalize_lakes
from tarnmap.core.vector.io import build_features

if TYPE_CHECKING:
    from speed import BenchmarkRunner

TARNMAP = Path(sys.executable).with_name("tarnmap")
LAKE_COUNT = 100_000
VERTEX_COUNT = 40
LATTICE_SPACING_M, LATTICE_COLUMN_COUNT = 400, 500
DATE_COUNT, DATE_SIZE = 20, 2000  # scenes of the composite, and their pixels per side
INVENTORY_COMMANDS = (
    "import 2000.gpkg -o imported.gpkg",
    "cleanup 2000.gpkg --accept-above 0.9 -o clean.gpkg",
    "carry 2020.gpkg --previous clean.gpkg -o carried.gpkg",
    "merge 2000.gpkg 2020.gpkg -o merged.gpkg",
    "change 2000.gpkg 2020.gpkg -o change.gpkg",
    "match 2000.gpkg --other 2020.gpkg -o match.gpkg",
    "report 2000.gpkg -o report.html",
    *(f"export 2000.gpkg -o lakes.{suffix}" for suffix in ("shp", "geojson", "kml", "csv", "xlsx")),
)


def write_lattice_inventory(path: Path, lake_count: int, year: int) -> None:
    """Write irregular lakes on a lattice. Each year has other shores, and lacks 3 % of them."""
    radii_m = np.random.default_rng(0).lognormal(3.5, 0.6, (lake_count, 1)).clip(10, 150)
    rng = np.random.default_rng(year)
    angles = np.linspace(0, 2 * np.pi, VERTEX_COUNT, endpoint=False)
    radii_m = radii_m * rng.uniform(0.9, 1.1, (lake_count, VERTEX_COUNT))
    rows, columns = np.divmod(np.arange(lake_count)[:, None], LATTICE_COLUMN_COUNT)
    x = 4e5 + LATTICE_SPACING_M * columns + radii_m * np.cos(angles)
    y = 3e6 + LATTICE_SPACING_M * rows + radii_m * np.sin(angles)
    polygons = shapely.polygons(np.dstack([x, y]))[rng.random(lake_count) < 0.97]
    scene, acquired, crs = f"lattice {year}", date(year, 10, 1), CRS(32645)
    confidence = rng.uniform(0.5, 1, len(polygons)).round(4)
    fields = {
        "confidence": confidence,
        "review_priority": 1 - confidence,
        "elevation_m": rng.uniform(4000, 6000, len(polygons)).round(1),
        "method": "tarnnet",
        "scene": scene,
        "acquired": acquired,
    }
    footprint = shapely.box(x.min(), y.min(), x.max(), y.max()).buffer(LATTICE_SPACING_M)
    inventory = Inventory.from_lakes(
        normalize_lakes(build_features(polygons, crs, fields)),
        {"method": "tarnnet", "scene": scene, "acquired": str(acquired), "pixel_m": "10"},
        footprint=build_features(np.array([footprint]), crs, {"scene": scene}),
    )
    write_inventory(str(path), inventory)


def benchmark_large_inputs(runner: BenchmarkRunner) -> None:
    """Time each of `INVENTORY_COMMANDS`, and `composite`."""
    for year in (2000, 2020):
        write_lattice_inventory(runner.working_directory / f"{year}.gpkg", LAKE_COUNT, year)
    for command in INVENTORY_COMMANDS:
        runner.time_command(f"{LAKE_COUNT:,} lakes: {command}", TARNMAP, *command.split())
    image_path, _ = runner.build_scene("dense", DATE_SIZE)
    paths = [runner.working_directory / f"2024-09-{day + 1:02}.tif" for day in range(DATE_COUNT)]
    for path in paths:
        image_path.copy(path)
    label = f"composite, {DATE_COUNT} dates of {DATE_SIZE:,} px"
    runner.time_command(label, TARNMAP, "composite", *paths, "-o", "median.tif")
