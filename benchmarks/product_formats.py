"""Stores a benchmark scene in the formats in which products are downloaded."""

import shutil
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from large_scenes import GEOTIFF_PROFILE, JPEG2000_OPTIONS, convert_to_jpeg2000

SAFE_NAME = "S2B_MSIL2A_20210122T133229_N0214_R081_T22HBD_20210122T155500.SAFE"
LANDSAT_NAME = "LC08_L2SP_005009_20150710_20200908_02_T2"
SCL_BARE_GROUND, QA_PIXEL_CLEAR = 5, 21_824
LANDSAT_SCALE, LANDSAT_OFFSET = 2.75e-5, -0.2


def build_products(image_path: Path, data_directory: Path, directory: Path) -> dict[str, Path]:
    """Write the scene into `directory` in each format, with the metadata of a real product."""
    products_directory = data_directory / "products"
    striped_path = directory / "striped.tif"
    rasterio.shutil.copy(image_path, striped_path, compress="lzw")
    landsat_directory = _write_landsat(image_path, products_directory, directory / LANDSAT_NAME)
    safe_directory = _write_safe(image_path, products_directory, directory / SAFE_NAME)

    def pack_directory(source: Path, archive_format: str) -> Path:
        return Path(shutil.make_archive(str(source), archive_format, source))

    return {
        "tiled GeoTIFF": image_path,
        "striped TIFF": striped_path,
        "Landsat directory": landsat_directory,
        "Landsat tar": pack_directory(landsat_directory, "tar"),
        "Landsat tar.gz": pack_directory(landsat_directory, "gztar"),
        "SAFE directory": safe_directory,
        "zipped SAFE": pack_directory(safe_directory, "zip"),
    }


def _write_landsat(image_path: Path, products_directory: Path, directory: Path) -> Path:
    directory.mkdir()
    shutil.copy(products_directory / LANDSAT_NAME / f"{LANDSAT_NAME}_MTL.txt", directory)
    with rasterio.open(image_path) as dataset:
        profile = dataset.meta | GEOTIFF_PROFILE | {"count": 1, "nodata": 0, "predictor": 2}
        layers = {"QA_PIXEL": np.full(dataset.shape, QA_PIXEL_CLEAR, "uint16")}
        for index, band in enumerate(dataset.read(), start=2):
            digital_numbers = (band / np.float32(1e4) - LANDSAT_OFFSET) / LANDSAT_SCALE
            layers[f"SR_B{index}"] = digital_numbers.clip(max=65_000).astype("uint16")
    for name, values in layers.items():
        with rasterio.open(directory / f"{LANDSAT_NAME}_{name}.TIF", "w", **profile) as dataset:
            dataset.write(values, 1)
    return directory


def _write_safe(image_path: Path, products_directory: Path, directory: Path) -> Path:
    image_directory = directory / "GRANULE/L2A/IMG_DATA"
    image_directory.mkdir(parents=True)
    shutil.copy(products_directory / SAFE_NAME / "MTD_MSIL2A.xml", directory)
    for band_path in convert_to_jpeg2000(image_path).glob("*.jp2"):
        shutil.copy(band_path, image_directory / f"T45RVM_{band_path.name}")
    with rasterio.open(image_path) as dataset:
        height, width = dataset.height // 2, dataset.width // 2
        georeferencing = {"crs": dataset.crs, "transform": dataset.transform @ Affine.scale(2)}
    scl_path = image_directory / "T45RVM_SCL.jp2"
    with rasterio.open(
        scl_path,
        "w",
        "JP2OpenJPEG",
        width,
        height,
        1,
        dtype="uint8",
        **georeferencing,
        **JPEG2000_OPTIONS,
    ) as dataset:
        dataset.write(np.full((height, width), SCL_BARE_GROUND, "uint8"), 1)
    return directory
