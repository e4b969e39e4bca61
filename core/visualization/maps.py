"""Maps for print, drawn in longitude and latitude so that north is up whatever the data's CRS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import rasterio.crs
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, ScaledTranslation

from ..array_types import FloatArray, GeometryArray
from ..geodesy import METRES_PER_DEGREE, WGS84, reproject, unwrap_longitudes, wrap_longitude
from ..raster.blocks import read_overview
from ..raster.grid import Grid
from ..scene.reader import Scene
from ..terrain.dem import Dem
from .plots import draw_scale_bar
from .render import read_warped_scene, render_hillshade, render_rgb

FONT_SIZE_PT = 7.5
NORTH_ARROW_OFFSET_INCHES = (-0.18, -0.34)  # from the upper right corner
MAX_TICK_OFFSET = 0.43  # from the centre, as a fraction of the axis
MIN_IMAGE_COVERAGE = 0.3
HILLSHADE_RANGE = (0.35, 0.98)  # light, so that outlines and labels stand out
LABEL_DISTANCES_PT = (9, 20, 34)
LABEL_DIRECTIONS = ((1, 1), (-1, 1), (1, -1), (-1, -1), (1.4, 0), (-1.4, 0), (0, 1.4), (0, -1.4))
TEXT_HALO = [patheffects.withStroke(linewidth=2.2, foreground="white")]


def build_casing(line_width: float) -> list[patheffects.AbstractPathEffect]:
    """Return a dark edge for a bright line, which then shows on both debris and snow."""
    return [patheffects.withStroke(linewidth=line_width + 0.9, foreground="black")]


@dataclass(frozen=True)
class MapExtent:
    """A rectangle in degrees. Longitudes exceed 180 where it crosses the antimeridian."""

    longitude: float  # of the centre
    latitude: float
    width_m: float
    height_m: float

    @classmethod
    def from_points(
        cls, points: FloatArray, aspect_ratio: float, scale: float, min_size_m: float
    ) -> MapExtent:
        """Cover `scale` times the bounds of `[point, (lon, lat)]`, at height / width as given."""
        longitudes, latitudes = unwrap_longitudes(points[:, 0]), points[:, 1]
        latitude = float(latitudes.min() + latitudes.max()) / 2
        width_m = float(np.ptp(longitudes)) * METRES_PER_DEGREE * math.cos(math.radians(latitude))
        height_m = float(np.ptp(latitudes)) * METRES_PER_DEGREE
        width_m = max(scale * width_m, scale * height_m / aspect_ratio, min_size_m)
        longitude = float(longitudes.min() + longitudes.max()) / 2
        return cls(longitude, latitude, width_m, width_m * aspect_ratio)

    @property
    def metres_per_longitude(self) -> float:
        """The length of one degree along the central parallel."""
        return METRES_PER_DEGREE * math.cos(math.radians(self.latitude))

    @property
    def limits(self) -> tuple[float, float, float, float]:
        """West, east, south and north."""
        x, y = self.width_m / self.metres_per_longitude / 2, self.height_m / METRES_PER_DEGREE / 2
        return self.longitude - x, self.longitude + x, self.latitude - y, self.latitude + y

    def build_grid(self, max_width_px: int, min_resolution_m: float) -> Grid:
        """Return a grid over the extent whose pixels are square on the ground."""
        width = max(min(max_width_px, round(self.width_m / min_resolution_m)), 2)
        height = max(round(width * self.height_m / self.width_m), 2)
        west, east, south, north = self.limits
        transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
        return Grid(rasterio.crs.CRS.from_epsg(4326), transform, width, height)


def is_drawable(text: str) -> bool:
    """Return whether the figures' font has every character of `text`."""
    font = get_font(findfont(FontProperties()))
    return all(character.isspace() or font.get_char_index(ord(character)) for character in text)


def to_wgs84(features: GeoDataFrame) -> GeometryArray:
    """Return the geometries of `features` in longitude and latitude."""
    return reproject(features.geometry.to_numpy(), features.crs, WGS84)


class MapPanel:
    """Draws on `axes`. All geometries and points are in WGS 84."""

    def __init__(self, axes: Axes, extent: MapExtent, tick_count: int = 6) -> None:
        self.axes = axes
        self.extent = extent
        self._label_boxes: list[Bbox] = []
        west, east, south, north = extent.limits
        axes.set(xlim=(west, east), ylim=(south, north), facecolor="#f4f4f1", autoscale_on=False)
        axes.set_aspect(METRES_PER_DEGREE / extent.metres_per_longitude)
        for axis, hemispheres in ((axes.xaxis, "EW"), (axes.yaxis, "NS")):
            start, end = axis.get_view_interval()
            ticks = np.array(MaxNLocator(tick_count, steps=[1, 2, 5, 10]).tick_values(start, end))
            # The label of a tick near a corner would be cut off.
            axis.set_ticks(ticks[abs(ticks - (start + end) / 2) < MAX_TICK_OFFSET * (end - start)])
            axis.set_major_formatter(partial(_format_degrees, hemispheres))
        axes.tick_params(labelsize=FONT_SIZE_PT - 0.5, length=2.5, pad=1.5)
        axes.tick_params(axis="y", labelrotation=90, labelrotation_mode="ytick")
        axes.grid(color="0.3", linewidth=0.25, alpha=0.5)
        draw_scale_bar(axes, extent.metres_per_longitude)
        self._draw_north_arrow()

    def _draw_north_arrow(self) -> None:
        offset = ScaledTranslation(*NORTH_ARROW_OFFSET_INCHES, self.axes.figure.dpi_scale_trans)
        style: dict[str, Any] = {"transform": self.axes.transAxes + offset, "zorder": 10}
        arrow = [(0, 1), (0.45, -1), (0, -0.55), (-0.45, -1), (0, 1)]
        self.axes.plot(1, 1, marker=arrow, ms=19, mfc="black", mec="white", mew=0.7, **style)
        self.axes.text(
            1, 1, "N\n\n\n", ha="center", va="center", size=8, path_effects=TEXT_HALO, **style
        )

    def draw_scene(self, scene: Scene, max_width_px: int) -> bool:
        """Draw `scene` as the background, and return True, if it has data in enough of the map."""
        grid = self.extent.build_grid(max_width_px, scene.grid.resolution_m / 2)
        image = render_rgb(read_warped_scene(scene, grid))
        if image[..., 3].mean() < MIN_IMAGE_COVERAGE:
            return False
        self._draw_image(image, zorder=0.2)
        return True

    def draw_hillshade(self, dem: Dem, max_width_px: int) -> None:
        """Draw shaded relief as the background."""
        grid = self.extent.build_grid(max_width_px, dem.grid.resolution_m)
        band = dem.build_elevation_band(grid)
        elevation, _ = read_overview(band.read, grid.window, max(grid.width, grid.height))
        image = render_hillshade(elevation, grid.resolution_m)
        image[..., :3] = np.interp(image[..., :3], (0, 1), HILLSHADE_RANGE)
        self._draw_image(image, zorder=0.1)

    def _draw_image(self, image: FloatArray, zorder: float) -> None:
        aspect = self.axes.get_aspect()
        self.axes.imshow(
            image, extent=self.extent.limits, aspect=aspect, interpolation="bicubic", zorder=zorder
        )

    def draw_lines(
        self, geometries: GeometryArray, colour: str, line_width: float, label: str, **style: Any
    ) -> Line2D:
        """Draw lines, or the rings of polygons, and return a legend handle."""
        lines = self._list_lines(geometries)
        self.axes.add_collection(LineCollection(lines, colors=colour, lw=line_width, **style))
        return Line2D([], [], color=colour, linewidth=line_width, label=label, **style)

    def fill_polygons(self, polygons: GeometryArray, colour: str, alpha: float) -> None:
        """Fill `polygons`, ignoring their holes."""
        shells = self._list_lines(shapely.get_exterior_ring(shapely.get_parts(polygons)))
        self.axes.add_collection(PolyCollection(shells, color=colour, alpha=alpha, linewidth=0))

    def draw_points(self, points: FloatArray, **style: Any) -> Any:
        """Draw markers at `[point, (lon, lat)]`, and return a legend handle."""
        return self.axes.scatter(*self._wrap_points(points).T, zorder=3, **style)

    def draw_labels(self, points: FloatArray, texts: Sequence[str], **style: Any) -> None:
        """Label each point where its text is inside the map and overlaps no earlier label.

        The axes must have their final position. A label without such a position is omitted.
        """
        style.setdefault("fontsize", FONT_SIZE_PT)
        self.axes.apply_aspect()
        pixels_per_point = self.axes.figure.dpi / 72
        points = self._wrap_points(points)
        frame = self.axes.get_window_extent()
        anchors = self.axes.transData.transform(points)
        self._label_boxes += [
            Bbox([anchor, anchor]).padded(2 * pixels_per_point) for anchor in anchors
        ]
        for point, anchor, text in zip(points, anchors, texts, strict=True):
            label = self.axes.annotate(
                text,
                tuple(point),
                (0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                parse_math=False,
                path_effects=TEXT_HALO,
                zorder=9,
                **style,
            )
            half_size = np.array(label.get_window_extent().size) / 2 + pixels_per_point
            for distance_pt, direction in product(LABEL_DISTANCES_PT, np.array(LABEL_DIRECTIONS)):
                gap = direction * distance_pt * pixels_per_point / math.sqrt(2)
                offset = gap + np.sign(direction) * half_size
                box = Bbox([anchor + offset - half_size, anchor + offset + half_size])
                is_inside = frame.contains(*box.min) and frame.contains(*box.max)
                if is_inside and not box.count_overlaps(self._label_boxes):
                    self._label_boxes.append(box)
                    label.set_position(tuple(offset / pixels_per_point))
                    leader = self.axes.transData.inverted().transform([anchor, anchor + gap])
                    self.axes.plot(*leader.T, color="black", linewidth=0.5, zorder=4)
                    break
            else:
                label.remove()

    def _wrap_points(self, points: FloatArray) -> FloatArray:
        return np.column_stack([wrap_longitude(points[:, 0], self.extent.longitude), points[:, 1]])

    def _list_lines(self, geometries: GeometryArray) -> list[FloatArray]:
        parts = shapely.get_parts(geometries)
        lines = np.concatenate(
            [shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1]]
        )
        points = self._wrap_points(shapely.get_coordinates(lines))
        return np.split(points, np.cumsum(shapely.get_num_coordinates(lines)))[:-1]


def _format_degrees(hemispheres: str, value: float, _tick_index: int | None) -> str:
    degrees = round(wrap_longitude(value), 6)
    return f"{abs(degrees):.9g}°{hemispheres[int(degrees < 0)]}"
