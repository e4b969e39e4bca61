"""The worker client, against real worker processes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from factories import write_scene

from tarnmap.common.errors import CancelledError, EngineError, TarnmapError
from tarnmap.jobs.client import WorkerPool
from tarnmap.jobs.mapping import MapLakes, Segment


class RecordingFeedback:
    def __init__(self, on_progress=lambda: None):
        self.fractions = []
        self.messages = []
        self.on_progress = on_progress

    def report_progress(self, fraction):
        self.fractions.append(fraction)
        self.on_progress()

    def log_message(self, text, is_warning):
        self.messages.append(text)

    def is_cancelled(self):
        return False


class CancellingFeedback(RecordingFeedback):
    """Cancels the job after its first progress report."""

    def is_cancelled(self):
        return bool(self.fractions)


@pytest.fixture
def pool():
    pool = WorkerPool()
    yield pool
    pool.stop()


@pytest.fixture(scope="module")
def large_scene_path(simulated_scene, tmp_path_factory):
    reflectance = np.tile(simulated_scene.reflectance[:4], (1, 15, 15))
    return str(write_scene(tmp_path_factory.mktemp("large") / "scene.tif", reflectance))


@pytest.fixture
def slow_job(large_scene_path, tmp_path):
    return Segment(input=large_scene_path, output=str(tmp_path / "probability.tif"))


@pytest.fixture
def fast_job(scene_paths, tmp_path_factory):
    output = tmp_path_factory.mktemp("output") / 'é "lac".gpkg'
    return MapLakes(input=str(scene_paths["image"]), output=str(output))


def test_worker_is_reused_after_a_result_and_an_error(pool, fast_job, tmp_path, monkeypatch):
    for variable in ("PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "GDAL_DRIVER_PATH"):
        monkeypatch.setenv(variable, str(tmp_path / "qgis_prefix"))
    feedback = RecordingFeedback()
    assert pool.run(sys.executable, fast_job, feedback)["lakes"] == 3
    assert feedback.fractions == sorted(feedback.fractions)
    assert feedback.fractions[-1] == 1
    assert any("runs on" in message for message in feedback.messages)
    worker = pool.idle_worker

    failing_job = MapLakes(input="missing.tif", output=str(tmp_path / "lakes.gpkg"))
    with pytest.raises(TarnmapError, match="does not exist") as raised:
        pool.run(sys.executable, failing_job, feedback)
    assert "Traceback (most recent call last)" in raised.value.details
    assert "in map_lakes" in raised.value.details
    assert pool.idle_worker is worker

    pool.stop()
    assert not worker.is_alive


def test_cancel_leaves_no_file_and_next_job_runs(pool, slow_job, fast_job, tmp_path):
    with pytest.raises(CancelledError):
        pool.run(sys.executable, slow_job, CancellingFeedback())
    assert not list(tmp_path.iterdir())
    assert pool.run(sys.executable, fast_job, RecordingFeedback())["lakes"] == 3


def test_killed_worker_is_reported_cleaned_up_and_replaced(pool, slow_job, fast_job, tmp_path):
    def kill_worker():
        (worker,) = pool.busy_workers
        worker.process.kill()

    with pytest.raises(EngineError, match="stopped unexpectedly"):
        pool.run(sys.executable, slow_job, RecordingFeedback(on_progress=kill_worker))
    assert not list(tmp_path.iterdir())
    assert pool.run(sys.executable, fast_job, RecordingFeedback())["lakes"] == 3


def test_killed_worker_leaves_no_temporary_file(pool, fast_job, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, tempfile\n"
        "pathlib.Path(__file__).with_name('path.txt').write_text(tempfile.mkstemp()[1])"
    )
    pool.run(sys.executable, fast_job, RecordingFeedback(), {"PYTHONPATH": str(tmp_path)})
    temporary_path = Path((tmp_path / "path.txt").read_text())
    assert temporary_path.exists()
    pool.stop()
    assert not temporary_path.exists()


def test_startup_crash_keeps_its_traceback(pool, fast_job, tmp_path):
    (tmp_path / "rasterio.py").write_text("raise ImportError('broken installation')")
    with pytest.raises(EngineError, match="ImportError: broken installation") as raised:
        pool.run(sys.executable, fast_job, RecordingFeedback(), {"PYTHONPATH": str(tmp_path)})
    assert "rasterio.py" in raised.value.details


def test_two_jobs_run_concurrently(pool, scene_paths, tmp_path):
    def map_lakes(name):
        job = MapLakes(input=str(scene_paths["image"]), output=str(tmp_path / name))
        return pool.run(sys.executable, job, RecordingFeedback())

    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(map_lakes, ["first.gpkg", "second.gpkg"]))
    assert [result["lakes"] for result in results] == [3, 3]


def test_worker_exits_when_its_stdin_closes(pool, fast_job):
    pool.run(sys.executable, fast_job, RecordingFeedback())
    pool.idle_worker.process.stdin.close()
    assert pool.idle_worker.process.wait(timeout=20) == 0


def test_missing_interpreter_is_named(pool, fast_job, tmp_path):
    with pytest.raises(EngineError, match="missing_python, does not start"):
        pool.run(str(tmp_path / "missing_python"), fast_job, RecordingFeedback())
