"""Combines a segmenter's outputs with the scene's quality layer, for one window."""

from rasterio.windows import Window

from ..array_types import BoolArray, FloatArray
from ..observation import Observation
from ..scene.quality import CLOUD, CLOUD_MASK_BANDS
from ..scene.reader import Reflectance, Scene
from .segmenters import Segmenter

# Cloud probabilities. The network alone decides at the first; it adds to a quality layer above
# the second, and clears the layer's flag on snow below the third.
CLOUD_THRESHOLD = 0.5
CERTAIN_CLOUD_THRESHOLD = 0.9
CERTAIN_CLEAR_THRESHOLD = 0.15
MIN_SNOW_GREEN = 0.2  # reflectance
MIN_SNOW_NDSI = 0.4


def observe_window(scene: Scene, segmenter: Segmenter, window: Window) -> Observation:
    """Return the lake probability, the cloud mask, and green and NIR, reading each pixel once."""
    with scene.cache_window(window):
        probability, cloud_probability = segmenter.predict_with_cloud(window)
        if segmenter.is_binary and cloud_probability is not None:  # a mask needs no reflectance
            return Observation(probability, cloud_probability > CLOUD_THRESHOLD)
        reflectance = scene.read(window, ("green", "nir"))
        cloud_mask = _build_cloud_mask(scene, window, cloud_probability)
    green_and_nir = None
    if reflectance.keys() >= {"green", "nir"}:
        green_and_nir = reflectance["green"], reflectance["nir"]
    return Observation(probability, cloud_mask, green_and_nir)


def _build_cloud_mask(scene: Scene, window: Window, probability: FloatArray | None) -> BoolArray:
    """Combine the quality layer with a network's cloud `probability`, `[H, W]` of `window`."""
    if probability is not None and not scene.source.quality:
        return probability > CLOUD_THRESHOLD
    cloud_mask = scene.read_cloud_mask(window) == CLOUD
    if probability is not None:
        is_clear = cloud_mask & (probability < CERTAIN_CLEAR_THRESHOLD)
        if is_clear.any():
            cloud_mask &= ~(is_clear & _find_snow(scene.read(window, CLOUD_MASK_BANDS)))
        cloud_mask |= probability > CERTAIN_CLOUD_THRESHOLD
    return cloud_mask


def _find_snow(reflectance: Reflectance) -> BoolArray:
    """Snow is bright, and darker in the infrared than in green."""
    green = reflectance["green"]
    if "swir1" not in reflectance:
        return (green > MIN_SNOW_GREEN) & (reflectance["nir"] < green)
    swir = reflectance["swir1"]
    return (green > MIN_SNOW_GREEN) & (green - swir > MIN_SNOW_NDSI * (green + swir))
