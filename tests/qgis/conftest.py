import gc
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from qgis.core import QgsMapLayer, QgsProject, QgsSettings
from qgis.PyQt import sip

# As in QGIS, the plugin is imported by the name of its directory.
sys.path.insert(0, os.environ["QGIS_PLUGINPATH"])

SMALL_SCENE_SCRIPT = Path(__file__).parents[1] / "support" / "small_scene.py"


@pytest.fixture(scope="session", autouse=True)
def point_weights(qgis_app, tmp_path_factory):
    """Run without the optional weights, whatever the machine has cached, and do not offer them."""
    from tarnmap.plugin.dock.weights import HAS_ASKED_SETTING

    QgsSettings().setValue(HAS_ASKED_SETTING, True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("weights")))
        yield


@pytest.fixture(scope="session", autouse=True)
def plugin(qgis_app, qgis_processing, qgis_iface):
    plugin = importlib.import_module("tarnmap").classFactory(qgis_iface)
    plugin.initProcessing()
    yield plugin
    plugin.unload()
    delete_python_owned_layers()


def delete_python_owned_layers():
    """Delete the layers that tracebacks and reference cycles of the tests keep alive.

    `exitQgis` closes all GDAL datasets. A raster layer that PyQt destroys later, at interpreter
    exit, closes its dataset a second time, which is a segmentation fault.
    """
    for instance in gc.get_objects():
        is_live_layer = issubclass(type(instance), QgsMapLayer) and not sip.isdeleted(instance)
        if is_live_layer and sip.ispyowned(instance):
            sip.delete(instance)


@pytest.fixture(autouse=True)
def project(qgis_app):
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def scene_paths(tmp_path_factory):
    """The paths of the simulated scene's `image`, `dem` and `mask`. It has five lakes."""
    from tarnmap.jobs.client import get_engine_environment

    directory = tmp_path_factory.mktemp("scene")
    subprocess.run(
        [os.environ["TARNMAP_PYTHON"], SMALL_SCENE_SCRIPT, directory],
        env=get_engine_environment(),
        check=True,
    )
    return {name: str(directory / f"simulated_{name}.tif") for name in ("image", "dem", "mask")}


@pytest.fixture(scope="session")
def mapped_inventory(scene_paths, tmp_path_factory, plugin):
    """The inventory of the simulated scene, shared by all tests. Do not modify it."""
    import processing

    path = tmp_path_factory.mktemp("mapped") / "lakes.gpkg"
    parameters = {"INPUT": scene_paths["image"], "DEM": scene_paths["dem"], "OUTPUT": str(path)}
    processing.run("tarnmap:maplakes", parameters)
    return path


@pytest.fixture
def inventory(mapped_inventory, tmp_path):
    """The path of a writable copy of `mapped_inventory`."""
    return shutil.copy(mapped_inventory, tmp_path / "lakes.gpkg")


@pytest.fixture
def driver(qtbot, qgis_canvas, project):
    """A `DockDriver` with a new dock. `qtbot` fails the test on an exception in a slot."""
    from dock_driver import DockDriver

    dock_driver = DockDriver(qgis_canvas)
    yield dock_driver
    dock_driver.close()


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real scenes in ../shared/data are absent")
    return directory
