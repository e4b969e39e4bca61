import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tarnmap.cli.main import main

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI with the real scenes present, fail a skipped test that would have read them."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        uses_data = "data_directory" in item.fixturenames or item.path.name == "test_accuracy.py"
        if uses_data and os.environ.get("CI") == "true" and DATA_DIRECTORY.is_dir():
            _, _, reason = report.longrepr
            report.outcome = "failed"
            report.longrepr = f"A test on real data must not be skipped in CI. {reason}"
    return report


@pytest.fixture(scope="session")
def data_directory():
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the real scenes in ../shared/data are absent")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def simulated_scene():
    from small_scene import simulate_scene

    return simulate_scene(size=200, lake_count=3)


@pytest.fixture(scope="session")
def scene_paths(simulated_scene, tmp_path_factory):
    """The paths of the simulated scene's `image`, `dem` and `mask`."""
    directory = tmp_path_factory.mktemp("simulated_scene")
    simulated_scene.write(directory)
    return {kind: directory / f"simulated_{kind}.tif" for kind in ("image", "dem", "mask")}


@pytest.fixture
def cli_main():
    """The entry point that `run_cli` calls. A test module may override it."""
    return main


@pytest.fixture
def run_cli(cli_main, capfd, tmp_path, monkeypatch):
    """Run a command in `tmp_path`, and return its JSON result with stderr as `log`."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        exit_status = cli_main([*map(str, arguments), "--json"])
        stdout, stderr = capfd.readouterr()
        assert exit_status == 0, stderr
        return json.loads(stdout) | {"log": stderr}

    return run_command


@pytest.fixture
def run_cli_expecting_error(cli_main, capfd, tmp_path, monkeypatch):
    """Run a command that must fail without creating or removing a file, and return its error."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        paths_before = set(tmp_path.rglob("*"))
        exit_status = cli_main([*map(str, arguments), "--quiet"])
        stderr = capfd.readouterr().err
        assert exit_status == 1, stderr
        message = stderr.splitlines()[-1]
        assert message.startswith("tarnmap: ")
        assert "Internal error" not in message
        assert set(tmp_path.rglob("*")) == paths_before
        return message

    return run_command
