"""Compares `monitor` on 200 lakes with `map` on their tile, and its memory over many dates."""

import argparse
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from large_scenes import TILE_SIZE
from speed import TARNMAP, BenchmarkRunner, print_ratio

from tarnmap.core.vector.io import select_rows, write_layer

LAKE_COUNT = 200
MIN_LAKE_AREA_KM2 = 0.005
DATE_COUNTS = (1, 4, 16)
FIRST_DATE = date(2024, 1, 1)
REVISIT = timedelta(days=5)


def benchmark_monitoring(runner: BenchmarkRunner, lake_count: int) -> None:
    """Print a row for `map`, and for `monitor` with each of `DATE_COUNTS`."""
    directory = runner.working_directory
    image_path, dem_path = runner.build_scene("dense")
    mapping, lakes = runner.time_mapping("map", image_path, "--dem", dem_path)
    rows = np.flatnonzero(lakes["area_km2"] >= MIN_LAKE_AREA_KM2)
    rows = np.random.default_rng(0).permutation(rows)[:lake_count]  # spread over the whole tile
    write_layer(str(directory / "monitored.gpkg"), "lakes", select_rows(lakes, rows))
    scene_paths = []
    for index in range(max(DATE_COUNTS)):
        scene_paths.append(directory / f"tile_{FIRST_DATE + index * REVISIT}.tif")
        scene_paths[-1].symlink_to(image_path)
    for date_count in DATE_COUNTS:
        arguments = ("monitored.gpkg", *scene_paths[:date_count], "--dem", dem_path)
        label = f"monitor {len(rows)} lakes, {date_count} dates"
        command = (TARNMAP, "monitor", *arguments, "-o", f"dates_{date_count}.gpkg")
        usage = runner.time_command(label, *command)
        print_ratio(f"{label}: map / monitor", date_count * mapping.elapsed_s, usage.elapsed_s)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cache_directory", type=Path, help="keeps the tile between runs")
    parser.add_argument("--tile-size", type=int, default=TILE_SIZE)
    parser.add_argument("--lake-count", type=int, default=LAKE_COUNT)
    arguments = parser.parse_args()
    print("| Run | Time | Peak memory | Faster than mapping each date |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        runner = BenchmarkRunner(
            arguments.data_directory.resolve(),
            arguments.cache_directory.resolve(),
            Path(directory),
            [],
            arguments.tile_size,
        )
        benchmark_monitoring(runner, arguments.lake_count)


if __name__ == "__main__":
    main()
