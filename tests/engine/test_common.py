"""The schema's codecs, provenance, paths and antimeridian handling."""

import json
import pickle

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tarnmap.common import schema
from tarnmap.common.errors import InputError, NoDataError
from tarnmap.common.model_names import BUILTIN_METHODS, NDWI_METHOD
from tarnmap.common.paths import build_layer_uri, find_sibling_dem, parse_layer_uri
from tarnmap.common.provenance import SceneSpec, resolve_settings, serialize_settings
from tarnmap.core import geodesy
from tarnmap.core.segmentation.model_spec import resolve_model_path


def test_flagged_lake_is_not_reviewed():
    assert list(filter(schema.is_reviewed, schema.Status)) == ["accepted", "rejected"]


@pytest.mark.parametrize("null", [None, "", float("nan")])
def test_codecs_accept_null(null):
    assert schema.mark_analyst_fields(null, ["dam"]) == "unknown/unknown/-"
    assert schema.decode_doubts(null) == []
    assert not schema.has_doubt(null, schema.Doubt.TRUNCATED)


def test_codecs_read_format_1_values():
    machine_type = "contemporary_glacial/ice_contact/-"
    assert schema.decode_machine_type(machine_type)["glacier_relation"] == "ice_contact"
    assert schema.encode_machine_type(schema.decode_machine_type(machine_type)) == machine_type
    doubt = "very small; may go on under cloud or beyond the data"
    assert schema.decode_doubts(doubt) == [schema.Doubt.VERY_SMALL, schema.Doubt.TRUNCATED]
    assert schema.encode_doubts(schema.decode_doubts(doubt)) == doubt


def test_each_builtin_network_is_bundled():
    assert all(resolve_model_path(name).is_file() for name in {*BUILTIN_METHODS} - {NDWI_METHOD})


@pytest.mark.parametrize("model", ["unet", "NDWI", "unet+watnet"])
@pytest.mark.parametrize("create", ["mkdir", "touch"])
def test_builtin_name_is_never_recorded_as_a_path(tmp_path, monkeypatch, model, create):
    monkeypatch.chdir(tmp_path)
    getattr(tmp_path / model.partition("+")[0], create)()
    assert json.loads(serialize_settings({"model": model})) == {"model": model}


def test_settings_record_absolute_paths_and_no_url_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dem.tif").touch()
    (tmp_path / "own.onnx").touch()
    settings = {
        "input": "https://example.invalid/scene.tif?token=secret",
        "dem": "dem.tif",
        "model": "own.onnx+unet",
        "bands": None,
        "threshold": 0.5,
    }
    assert json.loads(serialize_settings(settings)) == {
        "input": "https://example.invalid/scene.tif",
        "dem": str(tmp_path / "dem.tif"),
        "model": f"{tmp_path / 'own.onnx'}+unet",
        "threshold": 0.5,
    }


def test_moved_scene_keeps_its_recorded_options(tmp_path):
    recorded = {"input": r"C:\data\scene.tif", "dem": r"C:\data\dem.tif", "bands": "green=1,nir=2"}
    provenance = {"settings": json.dumps(recorded)}
    inventory_uri = build_layer_uri(tmp_path / "lakes.gpkg", "lakes")

    settings = resolve_settings(provenance, inventory_uri)
    with pytest.raises(InputError, match="scene is not where it was"):
        settings.require_scene()
    assert settings.with_scene("new.tif").scene == SceneSpec("new.tif", "green=1,nir=2")

    (tmp_path / "scene.tif").touch()
    settings = resolve_settings(provenance, inventory_uri)
    assert settings.scene == SceneSpec(str(tmp_path / "scene.tif"), "green=1,nir=2")
    assert settings.dem is None


def test_parse_layer_uri():
    assert parse_layer_uri("a b.gpkg") == ("a b.gpkg", None)
    assert parse_layer_uri(build_layer_uri("a.gpkg", "my lakes")) == ("a.gpkg", "my lakes")


def test_find_sibling_dem(tmp_path):
    for name in ("a_image.tif", "a_dem.tif", "b_image.tif", "c.tif"):
        (tmp_path / name).touch()
    assert find_sibling_dem(tmp_path / "a_image.tif") == tmp_path / "a_dem.tif"
    assert find_sibling_dem(tmp_path / "b_image.tif") is None
    assert find_sibling_dem(tmp_path / "c.tif") is None


def test_error_message_survives_pickling():
    error = NoDataError("scene.tif")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@given(longitude=st.integers(-720, 720), centre=st.integers(-180, 180))
def test_wrap_longitude_returns_the_equivalent_nearest_to_centre(longitude, centre):
    wrapped = geodesy.wrap_longitude(longitude, centre)
    assert centre - 180 <= wrapped < centre + 180
    assert (wrapped - longitude) % 360 == 0


def test_geometry_across_the_antimeridian_is_unwrapped():
    split_lake = shapely.box(179, 0, 180, 1) | shapely.box(-180, 0, -179, 1)
    western_lake = shapely.box(-78, 0, -77, 1)
    unwrapped = geodesy.unwrap_geometries(np.array([split_lake, western_lake]), geodesy.WGS84)
    assert shapely.bounds(unwrapped).tolist() == [[179, 0, 181, 1], [-78, 0, -77, 1]]

    footprint = geodesy.duplicate_across_antimeridian(shapely.box(179, 0, -179, 1), geodesy.WGS84)
    is_inside = shapely.contains_xy(footprint, [179.5, -179.5, 0], 0.5)
    assert is_inside.tolist() == [True, True, False]
