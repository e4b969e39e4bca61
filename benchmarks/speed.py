"""Wall time and peak memory, including start-up, compared with the baselines: `make bench`."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from geopandas import GeoDataFrame
from large_inputs import benchmark_large_inputs
from large_scenes import MIXES, TILE_SIZE, build_large_scene, compress_to_zip, convert_to_jpeg2000
from product_formats import build_products

from tarnmap.core.inventory.io import read_inventory, read_provenance, write_inventory
from tarnmap.core.inventory.normalize import normalize_lakes
from tarnmap.core.vector.io import (
    concat_features,
    read_polygons,
    select_rows,
)
from tarnmap.jobs.registry import JOBS_BY_COMMAND

BENCHMARK_DIRECTORY = Path(__file__).parent
TARNMAP = Path(sys.executable).with_name("tarnmap")
FORMAT_SCENE_SIZE = 4096
DOCK_CANDIDATE_COUNT = 20_000
# A child process inherits its parent's peak RSS, so a minimal interpreter launches the command.
PEAK_MEMORY_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
DECODE_SCRIPT = """import rasterio, sys
for path in sys.argv[1:]:
    with rasterio.Env(GDAL_CACHEMAX=2**30), rasterio.open(path) as dataset:
        dataset.read()"""


class Usage(NamedTuple):
    """The wall time and the peak resident memory of a command."""

    elapsed_s: float
    peak_mb: float


@dataclass(frozen=True)
class BenchmarkRunner:
    """Runs commands in `working_directory` and prints one table row for each."""

    data_directory: Path
    cache_directory: Path
    working_directory: Path
    qgis_launcher: list[str]
    tile_size: int

    @property
    def lakes_path(self) -> str:
        """The output of `time_mapping`."""
        return str(self.working_directory / "lakes.gpkg")

    def time_command(self, label: str, *command: object) -> Usage:
        """Run `command`, and print and return its usage."""
        start_time = time.perf_counter()
        peak_kb = subprocess.check_output(
            [sys.executable, "-S", "-c", PEAK_MEMORY_SCRIPT, *map(str, command)],
            cwd=self.working_directory,
        )
        usage = Usage(time.perf_counter() - start_time, int(peak_kb) / 1024)
        print_row(label, f"{usage.elapsed_s:.1f} s", f"{usage.peak_mb:.0f} MB")
        return usage

    def time_mapping(self, label: str, *arguments: object) -> tuple[Usage, GeoDataFrame]:
        """Run `tarnmap map`, and return its usage and the lakes."""
        usage = self.time_command(label, TARNMAP, "map", *arguments, "-o", self.lakes_path)
        return usage, read_polygons(self.lakes_path)

    def run_in_qgis(self, *arguments: object) -> dict[str, float]:
        """Run `in_qgis.py` and return its timings in seconds."""
        return self.run_script([*self.qgis_launcher, "python"], "in_qgis.py", *arguments)

    def run_script(self, interpreter: list[str], name: str, *arguments: object) -> dict[str, float]:
        """Run a script of this directory, and return the timings that it prints."""
        command = [*interpreter, str(BENCHMARK_DIRECTORY / name), *map(str, arguments)]
        output = subprocess.check_output(
            command, cwd=self.working_directory, stderr=subprocess.DEVNULL
        )
        return json.loads(output.splitlines()[-1])

    def build_scene(self, mix: str, size: int | None = None) -> tuple[Path, Path]:
        """Return the image and DEM paths of a square scene, by default a whole tile."""
        size = size or self.tile_size
        return build_large_scene(self.data_directory, self.cache_directory, mix, size, size)


def print_row(label: str, duration: str = "", memory: str = "", ratio: str = "") -> None:
    """Print one row of the Markdown table."""
    print(f"| {label} | {duration} | {memory} | {ratio} |", flush=True)


def print_ratio(label: str, numerator: float, denominator: float) -> None:
    """Print a row that has only a ratio."""
    print_row(label, ratio=f"{numerator / denominator:.2f}")


def print_timings(label: str, seconds_by_name: dict[str, float]) -> None:
    """Print a row that lists several durations."""
    print_row(label, ", ".join(f"{name} {value:.2f} s" for name, value in seconds_by_name.items()))


def print_agreement(label: str, lakes: GeoDataFrame, reference: GeoDataFrame) -> None:
    """Print how many lakes of `reference` intersect one of `lakes`, and the area difference."""
    found_count = len(set(lakes.sindex.query(reference.geometry, "intersects")[0]))
    area_difference = lakes["area_km2"].sum() / reference["area_km2"].sum() - 1
    print_row(label, ratio=f"{found_count} of {len(reference)} lakes, area {area_difference:+.3%}")


def benchmark_jpeg2000(runner: BenchmarkRunner) -> None:
    """Compare `map` on JPEG 2000 band files, also zipped, with decoding all of them once."""
    for mix in MIXES:
        image_path, dem_path = runner.build_scene(mix)
        directory = convert_to_jpeg2000(image_path)
        label = f"{mix}, JPEG 2000"
        decode_command = (sys.executable, "-c", DECODE_SCRIPT, *sorted(directory.glob("*.jp2")))
        decode = runner.time_command(f"{label}: one full decode", *decode_command)
        for name, path in {"map": directory, "map of a zip": compress_to_zip(directory)}.items():
            usage, _ = runner.time_mapping(f"{label}: {name}", path, "--dem", dem_path)
            print_ratio(f"{label}: {name} / one decode", usage.elapsed_s, decode.elapsed_s)


def benchmark_tile(runner: BenchmarkRunner) -> None:
    """Compare `map` with the plain loop, whose time is independent of the mix, on whole tiles."""
    dense_path, _ = runner.build_scene("dense")
    baseline_command = (sys.executable, BENCHMARK_DIRECTORY / "plain_loop.py", dense_path)
    baseline = runner.time_command("the plain loop", *baseline_command)
    for mix in MIXES:
        image_path, dem_path = runner.build_scene(mix)
        typed, _ = runner.time_mapping(f"{mix}: map", image_path, "--dem", dem_path)
        inputs = (image_path, "--dem", dem_path, "--no-types")
        untyped, lakes = runner.time_mapping(f"{mix}: map --no-types", *inputs)
        print_ratio(f"{mix}: the plain loop / --no-types", baseline.elapsed_s, untyped.elapsed_s)
        print_ratio(f"{mix}: map / --no-types", typed.elapsed_s, untyped.elapsed_s)
        _, reference = runner.time_mapping(f"{mix}: map --exhaustive", *inputs, "--exhaustive")
        print_agreement(f"{mix}: against --exhaustive", lakes, reference)
    for model in ("unet", "watnet"):  # on the last mix
        runner.time_mapping(f"{mix}: map --no-types --model {model}", *inputs, "--model", model)


def benchmark_formats(runner: BenchmarkRunner) -> None:
    """Map one scene in each format of a download, and compare the lakes with `--exhaustive`."""
    image_path, dem_path = runner.build_scene("dense", FORMAT_SCENE_SIZE)
    products = build_products(image_path, runner.data_directory, runner.working_directory)
    for name, path in products.items():
        label, inputs = f"{FORMAT_SCENE_SIZE:,} px, {name}", (path, "--dem", dem_path)
        _, lakes = runner.time_mapping(f"{label}: map", *inputs)
        _, reference = runner.time_mapping(f"{label}: map --exhaustive", *inputs, "--exhaustive")
        print_agreement(f"{label}: against --exhaustive", lakes, reference)


def benchmark_ndwi(runner: BenchmarkRunner) -> None:
    """Compare NDWI with QGIS's built-in algorithms."""
    image_path, _ = runner.build_scene("sparse")
    arguments = (image_path, "--no-types", "--model", "ndwi")
    usage, _ = runner.time_mapping("sparse: map --model ndwi", *arguments)
    threshold = read_provenance(runner.lakes_path)["ndwi_threshold"]
    elapsed_s = runner.run_in_qgis("stock", image_path, threshold)["stock"]
    print_row("sparse: stock QGIS, without its start-up", f"{elapsed_s:.1f} s")
    print_ratio("sparse: stock QGIS / map --model ndwi", elapsed_s, usage.elapsed_s)


def benchmark_scaling(runner: BenchmarkRunner) -> None:
    """Map scenes of 0.1, 1 and 10 times a tile's area."""
    previous = None
    for area_factor in (0.1, 1, 10):
        size = round(runner.tile_size * area_factor**0.5)
        image_path, dem_path = runner.build_scene("sparse", size)
        label = f"sparse, {size:,} px"
        usage, _ = runner.time_mapping(f"{label}: map", image_path, "--dem", dem_path, "--no-types")
        if previous:
            print_ratio(f"{label}: time / a tenth of the area", usage.elapsed_s, previous.elapsed_s)
            print_ratio(f"{label}: memory / a tenth of the area", usage.peak_mb, previous.peak_mb)
        previous = usage


def benchmark_commands(runner: BenchmarkRunner) -> None:
    """Time the commands that take a scene or its lakes, through each interface but the dock."""
    for size in (500, 2000):
        image_path, dem_path = runner.build_scene("dense", size)
        directory = runner.working_directory / str(size)
        (directory / "scenes").mkdir(parents=True)
        shutil.copy(image_path, directory / "scenes")
        size_runner = replace(runner, working_directory=directory)
        toolbox_plan, api_plan = {}, {}
        for command, parameters in list_command_parameters(str(image_path), str(dem_path)).items():
            arguments = build_cli_arguments(parameters)
            size_runner.time_command(f"{size} px: {command}", TARNMAP, command, *arguments)
            toolbox_parameters = {name.upper(): value for name, value in parameters.items()}
            toolbox_parameters["OUTPUT"] = str(directory / f"toolbox_{parameters['output']}")
            toolbox_plan[command] = JOBS_BY_COMMAND[command].algorithm, toolbox_parameters
            api_plan[command] = command, parameters | {"output": f"api_{parameters['output']}"}
        plan_path = directory / "plan.json"
        write_plan(plan_path, toolbox_plan)
        print_timings(f"{size} px: toolbox", size_runner.run_in_qgis("toolbox", plan_path))
        write_plan(plan_path, api_plan)
        api_timings = size_runner.run_script([sys.executable], "in_python.py", plan_path)
        print_timings(f"{size} px: API", api_timings)


def write_plan(path: Path, plan: dict[str, tuple[str, dict[str, Any]]]) -> None:
    """Write `plan` as JSON, after a first `map` that includes the imports."""
    path.write_text(json.dumps({"cold": plan["map"]} | plan), encoding="utf-8")


def build_dock_inventory(runner: BenchmarkRunner) -> None:
    """Write the dock benchmark's input: a dense tile's lakes, padded with its suggestions."""
    image_path, dem_path = runner.build_scene("dense")
    runner.time_mapping("dense: map", image_path, "--dem", dem_path, "--no-types")
    inventory = read_inventory(runner.lakes_path)
    missing_count = max(DOCK_CANDIDATE_COUNT - len(inventory.lakes), 0)
    promoted = select_rows(inventory.suggestions, slice(missing_count))
    lakes = normalize_lakes(concat_features([inventory.lakes, promoted], inventory.lakes.crs))
    suggestions = select_rows(inventory.suggestions, slice(missing_count, None))
    output_path = runner.cache_directory / "candidates.gpkg"
    output_path.unlink(missing_ok=True)
    write_inventory(str(output_path), replace(inventory, lakes=lakes, suggestions=suggestions))


def build_cli_arguments(parameters: dict[str, Any]) -> list[object]:
    """Convert job parameters to positional inputs followed by options."""
    inputs = parameters["input"]
    arguments = [inputs] if isinstance(inputs, str) else list(inputs)
    for name, value in parameters.items():
        if name != "input":
            arguments += [f"--{name.replace('_', '-')}", value]
    return arguments


def list_command_parameters(image: str, dem: str) -> dict[str, dict[str, Any]]:
    """Return the parameters of each command. Later commands read the outputs of earlier ones."""
    scene, lakes = {"input": image}, {"input": "a.gpkg"}
    return {
        "map": scene | {"dem": dem, "output": "a.gpkg"},
        "prepare": scene | {"output": "stack.tif"},
        "composite": {"input": [image, "stack.tif"], "output": "median.tif"},
        "index": scene | {"output": "ndwi.tif"},
        "otsu": scene | {"output": "otsu.tif"},
        "segment": scene | {"dem": dem, "output": "probability.tif"},
        "outline": {"input": "probability.tif", "output": "b.gpkg"},
        "edges": {"input": "probability.tif", "output": "edges.tif"},
        "slope": {"input": dem, "output": "slope.tif"},
        "twi": {"input": dem, "output": "twi.tif"},
        "patches": scene | {"output": "patches"},
        "classify": lakes | {"scene": image, "dem": dem, "output": "typed.gpkg"},
        "evaluate": lakes | {"reference": "b.gpkg", "scene": image, "output": "errors.gpkg"},
        "import": lakes | {"output": "imported.gpkg"},
        "cleanup": lakes | {"accept_above": 0.9, "output": "clean.gpkg"},
        "carry": lakes | {"previous": "clean.gpkg", "output": "carried.gpkg"},
        "labels": {"input": "clean.gpkg", "output": "labels"},
        "export": lakes | {"output": "out.shp"},
        "merge": {"input": ["a.gpkg", "b.gpkg"], "output": "merged.gpkg"},
        "change": {"input": ["a.gpkg", "b.gpkg"], "dates": "2000,2010", "output": "change.gpkg"},
        "match": lakes | {"other": "b.gpkg", "output": "match.gpkg"},
        "report": lakes | {"output": "report.html"},
        "compare": scene | {"methods": "tarnnet,ndwi", "output": "compared.gpkg"},
        "batch": {"input": "scenes", "output": "all.gpkg"},
    }


BENCHMARKS = {
    "jpeg2000": benchmark_jpeg2000,
    "tile": benchmark_tile,
    "formats": benchmark_formats,
    "ndwi": benchmark_ndwi,
    "scaling": benchmark_scaling,
    "commands": benchmark_commands,
    "large": benchmark_large_inputs,
}
STEPS = BENCHMARKS | {"inventory": build_dock_inventory}


def main() -> None:
    """Run the selected benchmarks, each in a temporary working directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cache_directory", type=Path, help="for the large scenes; 10 GB")
    parser.add_argument("--qgis", default="", help="the command that enters QGIS's environment")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(BENCHMARKS))
    parser.add_argument("--side", type=int, default=TILE_SIZE, help="the tile size in pixels")
    arguments = parser.parse_args()
    print("| Run | Time | Peak memory | Ratio |\n|---|---|---|---|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as working_directory:
            runner = BenchmarkRunner(
                arguments.data_directory.resolve(),
                arguments.cache_directory.resolve(),
                Path(working_directory),
                shlex.split(arguments.qgis),
                arguments.side,
            )
            STEPS[name](runner)


if __name__ == "__main__":
    main()
