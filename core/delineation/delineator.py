"""Resolves include and exclude points to an outline. All geometries are in the scene's CRS."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window, union
from scipy import ndimage

from ...common.errors import InputError, LimitError, ParameterError
from ..array_types import BoolArray
from ..raster.windows import get_absolute_window, intersect_windows
from ..scene.reader import Scene
from ..segmentation.segmenters import Segmenter
from . import editing
from .editing import LakeState
from .embeddings import EmbeddingCache
from .framing import list_outline_windows, select_window
from .lake_window import NO_DATA_MESSAGE, OUTSIDE_SCENE_MESSAGE, LakeWindow
from .masks import Pixel, dilate_mask, remove_slivers
from .proposals import SamPrompter

POINTS_METHOD = "points"
SAM_METHOD = "points+sam2.1"
MAX_POINT_COUNT = 64
# An area that the network does not support must close within a window of this size.
MAX_UNSUPPORTED_WINDOW_SIZE = 1024
MAX_PRECOMPUTED_WINDOW_SIZE = 512  # a larger prediction would delay other queries noticeably
CACHED_WINDOW_COUNT = 3
CACHED_STATE_COUNT = 16
MIN_PART_AREA_PIXELS = 0.5


@dataclass(frozen=True)
class Delineation:
    """An outline, and how it was obtained."""

    outline: shapely.Geometry
    method: str
    mean_probability: float  # of the network within the outline
    is_provisional: bool = False  # SAM was needed, but the window was not encoded yet


@dataclass(frozen=True)
class Prompt:
    """The points, as pixels of the scene, and the outline that they correct."""

    include: tuple[Pixel, ...]
    exclude: tuple[Pixel, ...]
    outline: shapely.Geometry | None


class Delineator:
    """Outlines lakes in one scene. Results do not depend on earlier calls."""

    def __init__(
        self, scene: Scene, segmenter: Segmenter | None, weights_path: Path | None
    ) -> None:
        scene.require_bands(("green", "nir"), "outlining by points")
        self.scene = scene
        self.segmenter = segmenter
        self.weights_path = weights_path
        self._embeddings = EmbeddingCache(scene, weights_path) if weights_path else None
        self._timeout_s: float | None = None
        self._get_lake_window = lru_cache(CACHED_WINDOW_COUNT)(
            partial(LakeWindow, scene, segmenter)
        )
        self._get_state = lru_cache(CACHED_STATE_COUNT)(self._compute_state)

    def delineate_lake(
        self,
        include: Sequence[shapely.Point],
        exclude: Sequence[shapely.Point] = (),
        outline: shapely.Geometry | None = None,
        *,
        frame: shapely.Geometry | None = None,
        wait: bool = True,
    ) -> Delineation:
        """Return the lake at the first of `include`, or `outline`, as the other points correct it.

        `frame` is where the lake is expected, by default `outline`; it only selects the window.
        Unless `wait` is set, a window that is not encoded yet gives a provisional result.
        """
        if outline is None and not len(include):
            raise ParameterError("Click inside the lake first; there is nothing to exclude from.")
        if len(include) + len(exclude) > MAX_POINT_COUNT:
            raise LimitError(f"An outline takes at most {MAX_POINT_COUNT} points.")
        excluded = [point for point in exclude if self.scene.grid.footprint.intersects(point)]
        prompt = Prompt(
            tuple(map(self.locate_pixel, include)), tuple(map(self._to_pixel, excluded)), outline
        )
        self._timeout_s, frame = None if wait else 0, frame or outline
        with suppress(TimeoutError):
            return self._resolve_prompt(prompt, frame, use_sam=True)
        try:
            result = self._resolve_prompt(prompt, frame, use_sam=False)
        except InputError:  # SAM may still find a shoreline
            marker = outline or include[0].buffer(self._pixel_size)
            result = Delineation(marker, POINTS_METHOD, np.nan)
        return replace(result, is_provisional=True)

    def prepare_lakes(self, outlines: Sequence[shapely.Geometry]) -> int:
        """Prepare for points on `outlines[0]`, and start encoding its windows and the others'.

        Return the number of windows that are not encoded yet.
        """
        windows: list[Window] = []
        for index, outline in enumerate(outlines):
            with suppress(InputError):  # outside the scene, or too large
                first_window, *wider_windows = self._list_outline_windows(outline)
                if outline.area > editing.MAX_POND_PIXELS * self._pixel_size**2:
                    windows += [first_window, *(wider_windows if index == 0 else [])]
                if index == 0 and first_window.width <= MAX_PRECOMPUTED_WINDOW_SIZE:
                    self._get_lake_window(first_window).compute_arrays()
        if self._embeddings is None:
            return 0
        return sum(not future.done() for future in self._embeddings.request_embeddings(windows))

    def locate_pixel(self, point: shapely.Point) -> Pixel:
        """Return the scene's pixel at `point`, or raise `InputError` if it has no data."""
        if not self.scene.grid.footprint.intersects(point):
            raise InputError(OUTSIDE_SCENE_MESSAGE)
        pixel = self._to_pixel(point)
        if not self.scene.read_valid_mask(_get_pixel_window(pixel)).all():
            raise InputError(NO_DATA_MESSAGE)
        return pixel

    def close(self) -> None:
        """Stop encoding."""
        if self._embeddings:
            self._embeddings.close()

    @property
    def _pixel_size(self) -> float:
        return abs(self.scene.grid.transform.determinant) ** 0.5

    def _to_pixel(self, point: shapely.Point) -> Pixel:
        grid = self.scene.grid
        position = grid.to_pixels(point)
        return min(int(position.y), grid.height - 1), min(int(position.x), grid.width - 1)

    def _get_bounds(self, outline: shapely.Geometry) -> Window:
        grid = self.scene.grid
        bounds = intersect_windows(grid.get_bounding_window(outline), grid.window)
        if bounds is None:
            raise InputError(OUTSIDE_SCENE_MESSAGE)
        return bounds

    def _select_window(self, bounds: Window, min_size: int = 0) -> Window:
        return select_window(bounds, self.scene.grid.window, min_size)

    def _list_outline_windows(self, outline: shapely.Geometry) -> list[Window]:
        return list_outline_windows(self._get_bounds(outline), self.scene.grid.window)

    def _find_predicted_bounds(self, pixel: Pixel) -> Window:
        """Return the bounds of the network's lake at `pixel`, or of the pixel itself."""
        bounds, min_size = _get_pixel_window(pixel), 0
        while True:
            window = self._select_window(bounds, min_size)
            lake_window = self._get_lake_window(window)
            lake = editing.select_predicted_lake(lake_window, _to_relative(window, [pixel])[0])
            if not lake.any():
                return bounds
            bounds = union(bounds, _get_mask_bounds(window, lake))
            if not lake_window.is_truncated(lake):
                return bounds
            min_size = max(window.width, window.height) + 1

    def _resolve_prompt(
        self, prompt: Prompt, frame: shapely.Geometry | None, use_sam: bool
    ) -> Delineation:
        """Enlarge the window until it holds the include points and the whole lake."""
        if frame is None:
            bounds = self._find_predicted_bounds(prompt.include[0])
            windows = [self._select_window(bounds)]
        else:
            bounds, windows = self._get_bounds(frame), self._list_outline_windows(frame)
        max_size = max(2 * windows[0].width, 2 * windows[0].height, MAX_UNSUPPORTED_WINDOW_SIZE)
        while True:
            window, min_size = windows.pop(0), 0
            inside = _clip_prompt(prompt, window)
            has_all_points = inside.include == prompt.include
            if has_all_points or frame is None:
                lake_window = self._get_lake_window(window)
                state = self._get_state(window, inside, use_sam)
                if lake_window.is_truncated(state.mask):
                    min_size = max(window.width, window.height) + 1
                    bounds = union(bounds, _get_mask_bounds(window, state.mask))
                elif has_all_points:
                    return self._build_delineation(lake_window, state, prompt)
            bounds = union(bounds, *map(_get_pixel_window, prompt.include))
            if min_size > max_size:
                raise InputError(editing.NO_SHORELINE_MESSAGE)
            windows = windows or [self._select_window(bounds, min_size)]

    def _compute_state(self, window: Window, prompt: Prompt, use_sam: bool) -> LakeState:
        """Apply the include points in order, then the exclude points."""
        lake_window = self._get_lake_window(window)
        include, exclude = (
            _to_relative(window, prompt.include),
            _to_relative(window, prompt.exclude),
        )

        def get_prompter() -> SamPrompter | None:
            if not use_sam or self._embeddings is None:
                return None
            embedding = self._embeddings.get_embedding(window, self._timeout_s)
            return SamPrompter(self._embeddings.model, embedding, lake_window)

        if exclude:
            state = self._get_state(window, replace(prompt, exclude=prompt.exclude[:-1]), use_sam)
            return editing.remove_region(lake_window, state, include, exclude, get_prompter)
        if prompt.outline is None and len(include) == 1:
            return editing.create_lake(lake_window, include[0], get_prompter)
        if include:
            state = self._get_state(window, replace(prompt, include=prompt.include[:-1]), use_sam)
            if len(include) == 1 and state.mask[include[0]]:
                return _complete_outline(lake_window, state, include[0], get_prompter)
            return editing.add_region(lake_window, state, include, get_prompter)
        return LakeState(lake_window.rasterize(prompt.outline).astype(np.float32))

    def _build_delineation(
        self, lake_window: LakeWindow, state: LakeState, prompt: Prompt
    ) -> Delineation:
        """Trace `state`, keeping the vertices of the prompt's outline away from the changes."""
        outline = lake_window.polygonize_all(state.fraction)
        if prompt.outline is not None:
            is_changed = state.fraction != lake_window.rasterize(prompt.outline)
            zone = lake_window.polygonize_all(dilate_mask(is_changed).astype(np.float32))
            outline = prompt.outline.difference(zone).union(outline.intersection(zone))
        min_area = MIN_PART_AREA_PIXELS * self._pixel_size**2
        parts = [part for part in shapely.get_parts(outline) if part.area >= min_area]
        if not parts:
            raise InputError("The points leave no lake; remove the last one, or reject the lake.")
        return Delineation(
            shapely.union_all(parts),
            SAM_METHOD if state.uses_sam else POINTS_METHOD,
            float(np.nan_to_num(lake_window.probability)[state.mask].mean()),
        )


def _complete_outline(
    lake_window: LakeWindow, state: LakeState, pixel: Pixel, get_prompter: editing.PrompterFactory
) -> LakeState:
    """Add to `state` what it lacks of the lake that `pixel` alone gives."""
    try:
        lake = editing.create_lake(lake_window, pixel, get_prompter)
    except InputError:  # no shoreline
        return state
    addition = remove_slivers(lake.mask & ~state.mask)
    if not addition.any():
        return state
    fraction = np.maximum(state.fraction, lake.fraction * dilate_mask(addition))
    return LakeState(fraction, lake.uses_sam)


def _get_pixel_window(pixel: Pixel) -> Window:
    return Window(pixel[1], pixel[0], 1, 1)


def _get_mask_bounds(window: Window, mask: BoolArray) -> Window:
    (slices,) = ndimage.find_objects(mask.view(np.uint8))
    return get_absolute_window(window, Window.from_slices(*slices))


def _to_relative(window: Window, pixels: Sequence[Pixel]) -> list[Pixel]:
    return [(row - window.row_off, column - window.col_off) for row, column in pixels]


def _clip_prompt(prompt: Prompt, window: Window) -> Prompt:
    """Drop the points outside `window`."""

    def select_inside(pixels: Sequence[Pixel]) -> tuple[Pixel, ...]:
        return tuple(item for item in pixels if intersect_windows(_get_pixel_window(item), window))

    return Prompt(select_inside(prompt.include), select_inside(prompt.exclude), prompt.outline)
