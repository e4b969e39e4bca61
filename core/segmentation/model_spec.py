"""Parses the `model` parameter: NDWI, a bundled model, an ONNX file, or an ensemble of models."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from ...common.errors import ModelError
from ...common.model_names import (
    BUILTIN_NETWORKS,
    ENSEMBLE_SEPARATOR,
    NDWI_METHOD,
    split_model_names,
)

ROOT_PACKAGE = __name__.rpartition(".core.")[0]
BUNDLED_MODEL_DIRECTORY = Path(str(files(ROOT_PACKAGE) / "models"))


@dataclass(frozen=True)
class ModelSpec:
    """A segmentation method. `str(spec)` parses to the same spec in any working directory."""

    members: tuple[str, ...]  # bundled model names or absolute file paths; empty for NDWI

    @property
    def is_ndwi(self) -> bool:
        return not self.members

    def __str__(self) -> str:
        return NDWI_METHOD if self.is_ndwi else ENSEMBLE_SEPARATOR.join(self.members)


def list_bundled_models() -> list[str]:
    """Return the sorted names of the selectable models that ship with the package."""
    return sorted(BUILTIN_NETWORKS)


def parse_model_spec(text: str) -> ModelSpec:
    """Parse `ndwi`, or bundled model names and ONNX file paths joined by `+`.

    Names are case-insensitive and take precedence over files. A path may itself contain `+`.
    Raises `ModelError` if a member is neither a bundled model nor an existing file.
    """
    if text.strip().lower() == NDWI_METHOD:
        return ModelSpec(())
    return ModelSpec(tuple(_resolve_member(name) for name in split_model_names(text)))


def resolve_model_path(name_or_path: str) -> Path:
    """Return the absolute path of one model's ONNX file, or raise `ModelError`."""
    member = _resolve_member(name_or_path)
    if member in list_bundled_models():
        return BUNDLED_MODEL_DIRECTORY / f"{member}.onnx"
    return Path(member)


def _resolve_member(name_or_path: str) -> str:
    bundled_names = list_bundled_models()
    if name_or_path.lower() in bundled_names:
        return name_or_path.lower()
    path = Path(name_or_path)
    if not path.is_file():
        raise ModelError(
            f"There is no network {name_or_path or 'with an empty name'}; "
            f"choose {', '.join(bundled_names)} or an ONNX file."
        )
    # A link to the file is not followed: the model's name and its sidecar belong to the link.
    return str(path.parent.resolve() / path.name)
