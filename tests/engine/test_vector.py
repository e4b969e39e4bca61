"""The dtype and null conventions of feature tables."""

from datetime import date, datetime

import numpy as np
import pyogrio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS

from tarnmap.core.geodesy import ELLIPSOID, WGS84, compute_area_and_perimeter, reproject
from tarnmap.core.vector.io import build_features, concat_features, read_polygons, write_layer
from tarnmap.core.vector.tables import iter_rows

UTM = CRS(32645)
BOXES = np.array([shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)])


def test_write_and_read_preserve_field_types_and_nulls(tmp_path):
    columns = {
        "text": ["nan", None],
        "null_text": None,
        "number": [1.5, np.nan],
        "count": [1, 2],
        "day": np.array(["2020-10-01", "NaT"], "datetime64[D]"),
        "time": np.array(["2020-10-01T04:30", "NaT"], "datetime64[ms]"),
    }
    first_path, second_path = str(tmp_path / "first.gpkg"), str(tmp_path / "second.gpkg")
    write_layer(first_path, "shapes", build_features(BOXES, UTM, columns))
    write_layer(second_path, "shapes", read_polygons(first_path))
    assert pyogrio.read_info(second_path)["ogr_types"] == [
        "OFTString",
        "OFTString",
        "OFTReal",
        "OFTInteger64",
        "OFTDate",
        "OFTDateTime",
    ]
    assert list(iter_rows(read_polygons(second_path))) == [
        ("nan", None, 1.5, 1, date(2020, 10, 1), datetime(2020, 10, 1, 4, 30)),
        (None, None, None, 2, None, None),
    ]


def test_concat_features_reconciles_missing_and_conflicting_columns():
    first = build_features(BOXES[:1], UTM, {"code": 7, "is_ice": True, "day": date(2020, 10, 1)})
    second = build_features(BOXES[1:], UTM, {"code": "A", "name": "Imja"})
    assert list(iter_rows(concat_features([first, second], UTM))) == [
        ("7", 1.0, date(2020, 10, 1), None),
        ("A", None, None, "Imja"),
    ]


def test_attribute_named_geometry_is_preserved():
    frame = build_features(BOXES, UTM, {"geometry": ["round", "long"]})
    assert frame["source_geometry"].tolist() == ["round", "long"]
    assert frame.area.tolist() == [100, 100]


@settings(max_examples=60)
@given(
    st.sampled_from([32645, 32643, 3857, 4326, 6933, 3413, 2232]),
    st.floats(1.0, 4.7),
    st.integers(0, 1000),
)
def test_area_and_perimeter_are_geodesic_in_any_crs(epsg, log_radius_m, seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 12))
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.5, 1, (12, 1))
    hull = shapely.multipoints(offsets * 10**log_radius_m / 1e5 + (86.9, 28)).convex_hull
    lake = shapely.orient_polygons(hull - hull.centroid.buffer(10**log_radius_m / 1e6))
    expected_area_m2, _ = ELLIPSOID.geometry_area_perimeter(lake)
    expected_perimeter_m = ELLIPSOID.geometry_length(lake.boundary)
    polygons = np.append(reproject(np.array([lake]), WGS84, CRS(epsg)), [None, shapely.Polygon()])
    areas_m2, perimeters_m = compute_area_and_perimeter(polygons, CRS(epsg))
    np.testing.assert_allclose(areas_m2, [expected_area_m2, 0, 0], rtol=1e-5)
    np.testing.assert_allclose(perimeters_m, [expected_perimeter_m, 0, 0], rtol=1e-5)
