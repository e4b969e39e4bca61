"""Turns a simulated surface into the top-of-atmosphere reflectance that a sensor records."""

import math

import numpy as np
from scipy import ndimage

from ..array_types import FloatArray
from ..scene.sun import estimate_sun_elevation
from .fields import compute_ramp
from .layout import RESOLUTION_M, Acquisition
from .surface import Surface

LATITUDE_DEG = 28
SOLAR_HOUR = 10.25
SUN_AZIMUTH_DEG = 153
SHADOW_STEPS_PX = (1, 2, 4, 8, 16, 32, 64, 128)
SENSOR_NOISE = 0.0009  # standard deviation, in reflectance
# In the order of BAND_NAMES, with shape (band, 1, 1).
PATH_REFLECTANCE = np.array([0.046, 0.026, 0.015, 0.008, 0.003, 0.002])[:, None, None]
DIFFUSE_FRACTION = np.array([0.17, 0.13, 0.1, 0.075, 0.04, 0.03])[:, None, None]
BLUR_SIGMAS_PX = (0.5, 0.5, 0.5, 0.5, 0.9, 0.9)  # the SWIR bands have 20 m pixels


def render_reflectance(surface: Surface, acquisition: Acquisition) -> FloatArray:
    """Return the reflectance `[band, row, column]`, with shading, cast shadows and noise."""
    sun_elevation_deg = estimate_sun_elevation(acquisition.day, LATITUDE_DEG, SOLAR_HOUR)
    direct = _compute_irradiance(surface, math.radians(sun_elevation_deg))
    irradiance = DIFFUSE_FRACTION + (1 - DIFFUSE_FRACTION) * direct
    bands = zip(surface.albedo * irradiance, BLUR_SIGMAS_PX, strict=True)
    reflectance = np.stack([ndimage.gaussian_filter(band, sigma) for band, sigma in bands])
    rng = np.random.default_rng(acquisition.day.toordinal())
    return reflectance + PATH_REFLECTANCE + rng.normal(0, SENSOR_NOISE, reflectance.shape)


def _compute_irradiance(surface: Surface, sun_elevation_rad: float) -> FloatArray:
    """Return the direct irradiance relative to that of level, sunlit ground."""
    azimuth, tangent = math.radians(SUN_AZIMUTH_DEG), math.tan(sun_elevation_rad)
    sun_south, sun_east = -math.cos(azimuth), math.sin(azimuth)
    south, east = np.gradient(surface.elevation, RESOLUTION_M) * (1 - surface.lake_fraction)
    incidence = (1 - (sun_south * south + sun_east * east) / tangent) / np.sqrt(
        1 + south**2 + east**2
    )
    # Each pass doubles the distance over which the height of the shadow has been propagated.
    shadow_height = surface.elevation
    for step in SHADOW_STEPS_PX:
        offset = (-step * sun_south, -step * sun_east)
        sunward_height = ndimage.shift(shadow_height, offset, order=1)
        shadow_height = np.maximum(shadow_height, sunward_height - step * RESOLUTION_M * tangent)
    return incidence.clip(0) * compute_ramp(shadow_height - surface.elevation, 8, 0)
