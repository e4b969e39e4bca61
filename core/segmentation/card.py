"""Model cards: a model's inputs and outputs, from ONNX or Deepness metadata or a JSON sidecar."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ...common.errors import ModelError
from ..scene.source import BAND_NAMES
from .deepness import convert_deepness_metadata

SEGMENTATION_CHANNELS = (*BAND_NAMES, "ndwi", "mndwi", "ndvi", "ndsi", "slope")
CHIP_ONLY_CHANNELS = ("twi", "outline")
# Optional input of a cell-gated model, added to the gate probability of each cell of `stride`
# pixels: 1 forces the cell to be computed and -1 skips it.
CELL_BIAS_INPUT = "cell_bias"
# Optional second output: cloud probability `[N, 1, H / k, W / k]` for a whole number k.
CLOUD_OUTPUT = "cloud"
MIN_TILE_SIZE = 16
MAX_TILE_SIZE = 4096


class ModelCard(BaseModel):
    """How to run a model. ONNX metadata stores each value as JSON under the field's name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    bands: list[str] = Field(min_length=1)  # input channels: bands, indices, `slope` in degrees
    optional_bands: tuple[str, ...] = ()  # passed as NaN where missing
    stride: int = Field(default=32, ge=1, le=256)  # input height and width are multiples of this
    # Receptive-field radius in pixels; tiles overlap by twice this.
    reach: int = Field(default=64, ge=0, le=512)
    # Set if a pixel's output depends on the whole input, not only on its receptive field.
    tile_size: int | None = Field(default=None, ge=MIN_TILE_SIZE, le=MAX_TILE_SIZE)
    resolution_m: float | None = Field(default=None, ge=0.001, le=10_000)  # expected pixel size
    # A band's input is (min(reflectance × scale, ceiling) − mean) / std.
    scale: float = Field(default=1, ge=1e-9, le=1e9)
    ceiling: float | None = None
    mean: list[float] | float = 0
    std: list[float] | float = 1
    output: Literal["probability", "logit"] | None = None  # None: inferred from a trial run
    lake_class: int = -1
    threshold: float = Field(default=0.5, ge=0.001, le=0.999)  # the output at the shoreline
    half_precision: bool = False  # whether a GPU may run the model in float16
    diffusion_steps: int = Field(default=0, ge=0, le=1000)
    diffusion_samples: int = Field(default=1, ge=1, le=100)
    chip_size: int | None = None  # set for a classifier, which outputs one value per chip
    # The intercept and three weights; see `polygonize.calibration`.
    calibration: list[float] | None = Field(default=None, min_length=4, max_length=4)
    parameters: int | None = None
    summary: str = ""

    @field_validator("bands", "optional_bands")
    @classmethod
    def _normalize_channels(cls, channels: list[str] | tuple[str, ...]) -> Any:
        for channel in channels:
            if channel.lower() not in SEGMENTATION_CHANNELS + CHIP_ONLY_CHANNELS:
                raise ValueError(f"{channel} is not one of {', '.join(SEGMENTATION_CHANNELS)}")
        return type(channels)(channel.lower() for channel in channels)

    @model_validator(mode="after")
    def _check_statistics_length(self) -> Self:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if isinstance(values, list) and len(values) != len(self.bands):
                raise ValueError(
                    f"{name} has {len(values)} values; expected {len(self.bands)}, one per band"
                )
        return self

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with the given fields changed."""
        return self.model_validate(dict(self) | changes)


def get_sidecar_path(model_path: Path) -> Path:
    """Return the path of the optional JSON file that overrides a model's metadata."""
    return model_path.with_suffix(".json")


def read_card(model_path: Path, metadata: Mapping[str, str], channel_count: int) -> ModelCard:
    """Build a model's card from its ONNX `metadata` and its sidecar, which takes precedence.

    `channel_count` is the size of the input's channel axis, or 0 if that is dynamic.
    """
    sidecar_path = get_sidecar_path(model_path)
    try:
        values = {
            key: json.loads(metadata[key]) for key in ModelCard.model_fields if key in metadata
        }
        if "model_type" in metadata:
            values = convert_deepness_metadata(metadata, channel_count or 3) | values
        if sidecar_path.is_file():
            values |= json.loads(sidecar_path.read_text(encoding="utf-8-sig"))
        if "bands" not in values:
            raise ModelError(
                f"{model_path.name} does not say which bands it takes; add a sidecar file "
                f'{sidecar_path.name}, such as {{"bands": ["blue", "green", "red", "nir"]}}.'
            )
        return ModelCard(**values)
    except (TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise ModelError(
            f"The model card of {model_path.name} is invalid ({_format_card_error(error)}); "
            f"correct it in {sidecar_path.name}."
        ) from error


def _format_card_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    details = error.errors()[0]
    message = details["msg"].removeprefix("Value error, ")
    if not details["loc"]:
        return message
    key = details["loc"][0]
    if details["type"] == "extra_forbidden":
        return f"unknown key {key}"
    return f"{key}: {message}"
