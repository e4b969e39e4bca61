import subprocess
import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from factories import (
    DEFAULT_TRANSFORM,
    read_raster,
    to_digital_numbers,
    warp_raster,
    write_raster,
    write_scene,
)
from hypothesis import given
from hypothesis import strategies as st

from tarnmap.core.scene.composite import compute_best_median
from tarnmap.core.scene.period import Period
from tarnmap.core.scene.source import BAND_NAMES
from tarnmap.core.scene.stack import NODATA


def write_scene_with_scl(path, reflectance, classes):
    return write_raster(
        path,
        np.concatenate([to_digital_numbers(reflectance), classes[None].astype("uint16")]),
        [*BAND_NAMES, "SCL"],
    )


@given(
    st.lists(
        st.tuples(st.integers(-100, 9000), st.sampled_from([0, 1, 2, NODATA])),
        min_size=1,
        max_size=9,
    )
)
def test_compute_best_median_uses_best_cloud_class(observations):
    observations = [
        (NODATA if cloud_class == NODATA else value, cloud_class)
        for value, cloud_class in observations
    ]
    present_classes = {cloud_class for _, cloud_class in observations}
    best_class = next((code for code in (0, 2, 1) if code in present_classes), NODATA)
    median = np.rint(
        np.median([value for value, cloud_class in observations if cloud_class == best_class])
    )
    result = compute_best_median(np.array(observations, "int16")[..., None, None])
    assert list(result.ravel()) == [
        median,
        best_class,
        sum(cloud_class == 0 for _, cloud_class in observations),
    ]


def test_composite_excludes_cloud_and_keeps_misflagged_lakes(run_cli, tmp_path, simulated_scene):
    scenes = []
    for month, flag in ((6, 3), (7, 9), (8, 3)):
        reflectance = simulated_scene.reflectance.copy()
        classes = np.where(simulated_scene.lakes, flag, 5)
        if month < 8:
            reflectance[:, :20], classes[:20] = 0.7, 9
        scenes.append(
            write_scene_with_scl(tmp_path / f"2020-0{month}-15.tif", reflectance, classes)
        )
    scenes.append(
        write_scene(tmp_path / "2020-12-15.tif", np.maximum(simulated_scene.reflectance, 0.05))
    )
    assert run_cli("composite", *scenes, "--months", "Jun-Oct", "-o", "c.tif")["scenes"] == 3
    *bands, cloud, clear_counts = read_raster("c.tif")
    assert np.array_equal(bands, to_digital_numbers(simulated_scene.reflectance))
    assert (clear_counts[0, 0], clear_counts[25, 0]) == (1, 3)
    assert (clear_counts[84, 96], cloud[84, 96]) == (3, 0)  # inside a lake
    assert run_cli("map", "c.tif", "-o", "o.gpkg")["lakes"] == 3
    date_range = ("--start", "2020/07/01", "--end", "20200815")
    assert run_cli("composite", *scenes, *date_range, "-o", "c.tif")["scenes"] == 2


def test_composite_combines_different_grids_and_scalings(
    run_cli, tmp_path, scene_paths, simulated_scene
):
    east_scene = write_raster(
        tmp_path / "east.tif",
        to_digital_numbers(simulated_scene.reflectance[:4], 1000),
        BAND_NAMES[:4],
        transform=DEFAULT_TRANSFORM @ Affine.translation(150, 0),
    )
    coarse_scene = write_scene(
        tmp_path / "c30.tif",
        simulated_scene.reflectance[:, ::3, ::3],
        transform=DEFAULT_TRANSFORM @ Affine.scale(3),
    )
    run_cli(
        "composite",
        warp_raster(coarse_scene, tmp_path / "w.tif", "EPSG:4326"),
        scene_paths["image"],
        east_scene,
        "-o",
        "c.tif",
    )
    with rasterio.open("c.tif") as result:
        assert (result.crs, result.res) == ("EPSG:32645", (10, 10))
        east_only_pixel = next(result.sample([DEFAULT_TRANSFORM @ (300.5, 100.5)]))
        assert list(east_only_pixel) == [
            *to_digital_numbers(simulated_scene.reflectance[:4, 100, 150]),
            NODATA,
            NODATA,
            0,
            1,
        ]
        assert next(result.sample([DEFAULT_TRANSFORM @ (170, 100)]))[-1] == 3


@pytest.mark.parametrize(
    ("text", "months"),
    [("6-10", {6, 7, 8, 9, 10}), ("11 - 2", {11, 12, 1, 2}), ("7, August", {7, 8})],
)
def test_period_parses_month_formats(text, months):
    assert Period.parse(None, None, text).months == months


def test_invalid_periods_are_rejected(
    run_cli_expecting_error, scene_paths, tmp_path, simulated_scene
):
    dated_scene = write_scene(tmp_path / "2020-01-01.tif", simulated_scene.reflectance)
    assert "has no date" in run_cli_expecting_error(
        "composite", scene_paths["image"], "--months", "6", "-o", "c.tif"
    )
    assert "No scene lies within" in run_cli_expecting_error(
        "composite", dated_scene, "--months", "6", "-o", "c.tif"
    )
    assert "starts with its year" in run_cli_expecting_error(
        "composite", dated_scene, "--start", "01/02/2020", "-o", "c.tif"
    )
    assert "not a month" in run_cli_expecting_error(
        "composite", dated_scene, "--months", "13", "-o", "c.tif"
    )


def test_composite_memory_is_independent_of_scene_count(tmp_path, simulated_scene):
    first_scene = write_scene(
        tmp_path / "0.tif", np.tile(simulated_scene.reflectance, (1, 6, 6)), tiled=True
    )
    scenes = [first_scene, *(tmp_path / f"{number}.tif" for number in range(1, 20))]
    for scene in scenes[1:]:
        scene.hardlink_to(first_scene)
    code = (
        "import sys; from tarnmap.cli.main import main; assert not main(sys.argv[1:]); "
        "print(open('/proc/self/status').read())"
    )

    def measure_peak_memory(scene_count):
        command = [
            sys.executable,
            "-c",
            code,
            "composite",
            *scenes[:scene_count],
            "-q",
            "-o",
            tmp_path / "c.tif",
        ]
        return int(subprocess.check_output(command, text=True).partition("VmHWM:")[2].split()[0])

    assert measure_peak_memory(20) < 1.25 * measure_peak_memory(5)


def test_composite_applies_scale_and_offset_options(run_cli, tmp_path, simulated_scene):
    reflectance = simulated_scene.reflectance
    scene = write_raster(tmp_path / "a.tif", to_digital_numbers(reflectance / 2, 500), BAND_NAMES)
    run_cli("composite", scene, scene, "--scale", 2e-4, "--offset", -0.1, "-o", "c.tif")
    np.testing.assert_allclose(read_raster("c.tif")[:6] / 1e4, reflectance, atol=2e-4)
