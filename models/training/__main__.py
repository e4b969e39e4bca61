"""Trains and exports a bundled network: by default tarnnet, with the pond network."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...common.model_names import DEFAULT_MODEL
from ...common.paths import list_sample_images
from ...common.provenance import SceneSpec
from ...core.delineation.pond_network import POND_MODEL_PATH
from ...core.segmentation.model_spec import BUNDLED_MODEL_DIRECTORY
from . import cross_validation
from .artifacts import TrainingResult
from .augmentation.spectra import read_spectra
from .dataset import Augmentation, CropDataset
from .export import export_model
from .folds import FOLDS, PARTLY_CLOUDY_SCENES, get_fold_index
from .registry import ARCHITECTURES, POND_ARCHITECTURE, Architecture
from .scenes import GeoreferencedScene, read_labelled_scene
from .segmentation import fit_segmenter, predict_sample
from .trainer import TrainingConfig, ValidationRecord
from .validation import ScenePrediction, fit_calibration

SUMMARY = "The default. Needs green and NIR; does better with blue, red, SWIR1 and a DEM."
TRAINING_DIRECTORIES = ("scenes/train", "scenes/train_extended", "aids/clouds")
TARNNET_CROP_SIZE = 192
BATCH_SIZE = 4
STEP_COUNTS = {DEFAULT_MODEL: 30_000, "unet": 7600, "watnet": 8000}


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of this module's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(TRAINING_DIRECTORIES)}")
    parser.add_argument("--network", choices=STEP_COUNTS, default=DEFAULT_MODEL)
    parser.add_argument("--steps", type=int, help=f"by default {STEP_COUNTS}")
    parser.add_argument("--fold-steps", type=int, default=10_000)
    parser.add_argument("--pond-steps", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["crossvalidate", "train"], help="and export nothing")
    parser.add_argument("--without", choices=list(Augmentation), help="disables an augmentation")
    parser.add_argument("--checkpoints", type=Path, default=Path("build/checkpoints"))
    parser.add_argument("--output", type=Path, help="by default the bundled file")
    return parser


def read_training_scenes(data_directory: Path) -> list[GeoreferencedScene]:
    """Read every scene of `TRAINING_DIRECTORIES`."""
    scenes = []
    for directory in TRAINING_DIRECTORIES:
        image_paths = list_sample_images(data_directory / directory)
        if not image_paths:
            raise SystemExit(f"{data_directory / directory} holds no NAME_image.tif.")
        for image_path in image_paths:
            scenes += read_labelled_scene(SceneSpec(str(image_path)))
    for scene in scenes:
        if scene.name in PARTLY_CLOUDY_SCENES:
            scene.sample.cloud[...] = np.nan
    return scenes


def train_network(
    architecture: Architecture,
    scenes: list[GeoreferencedScene],
    run_name: str,
    step_count: int,
    options: argparse.Namespace,
) -> tuple[nn.Module, list[ValidationRecord]]:
    """Return the network and its learning curve, resuming from the run's checkpoint if any.

    tarnnet starts from random weights, and the papers' encoders from ImageNet's.
    """
    spectra = read_spectra(options.data / "aids" / "spectra.csv")
    augmentations = [name for name in Augmentation if name != options.without]
    dataset = CropDataset(scenes, architecture.crop_size, spectra, augmentations, options.seed)
    file_name = f"{run_name}-{step_count}-seed{options.seed}-without-{options.without}.pt"
    options.checkpoints.mkdir(parents=True, exist_ok=True)
    checkpoint_path = options.checkpoints / file_name
    config = TrainingConfig(step_count, checkpoint_path, architecture.learning_rate_factor)
    torch.manual_seed(options.seed)
    network = architecture.build(True, options.network != DEFAULT_MODEL)
    can_predict_scenes = architecture is not POND_ARCHITECTURE
    return network, fit_segmenter(
        network, architecture, dataset, BATCH_SIZE, config, use_hard_examples=can_predict_scenes
    )


def build_tarnnet(scenes: list[GeoreferencedScene], options: argparse.Namespace) -> None:
    """Cross-validate the recipe, then train tarnnet, with the folds' calibration."""
    architecture = replace(ARCHITECTURES[DEFAULT_MODEL], crop_size=TARNNET_CROP_SIZE)
    predictions: list[cross_validation.FoldPrediction] = []
    if options.only != "train":
        for index in range(len(FOLDS)):
            training = [scene for scene in scenes if get_fold_index(scene.name) != index]
            validation = [scene for scene in scenes if get_fold_index(scene.name) == index]
            network, _ = train_network(
                architecture, training, f"fold{index}", options.fold_steps, options
            )
            predictions += cross_validation.predict_fold(
                network, architecture.card, validation, index
            )
        print("\n".join(cross_validation.format_report(predictions)))
    if options.only != "crossvalidate":
        network, _ = train_network(architecture, scenes, "all", options.steps, options)
    if not options.only:
        calibration = cross_validation.fit_fold_calibration(predictions)
        card = architecture.card.replace(summary=SUMMARY, calibration=calibration)
        export_model(network, card, options.output, architecture.build_graph)
        torch.save(network.state_dict(), options.output.with_suffix(".pt"))  # for fine-tuning
        network, _ = train_network(POND_ARCHITECTURE, scenes, "pond", options.pond_steps, options)
        pond_path = options.output.with_name(POND_MODEL_PATH.name)
        export_model(network, POND_ARCHITECTURE.card, pond_path)


def build_paper_network(scenes: list[GeoreferencedScene], options: argparse.Namespace) -> None:
    """Train `options.network` on the scenes with lake labels, and calibrate it on the same."""
    architecture = ARCHITECTURES[options.network]
    scenes = [scene for scene in scenes if scene.sample.weight.any()]
    network, curve = train_network(architecture, scenes, options.network, options.steps, options)
    predictions = [
        ScenePrediction(scene, predict_sample(network, architecture.card, scene.sample))
        for scene in scenes
    ]
    card = architecture.card.replace(calibration=fit_calibration(predictions))
    result = TrainingResult(network, card, f"{len({scene.name for scene in scenes})} scenes", curve)
    result.write_artifacts(options.output, options.network)


def main() -> None:
    """Build the network that the options select."""
    parser = build_parser()
    options = parser.parse_args()
    if options.only and options.network != DEFAULT_MODEL:
        parser.error(f"--only applies to {DEFAULT_MODEL} alone")
    options.steps = options.steps or STEP_COUNTS[options.network]
    options.output = options.output or BUNDLED_MODEL_DIRECTORY / f"{options.network}.onnx"
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    build = build_tarnnet if options.network == DEFAULT_MODEL else build_paper_network
    build(read_training_scenes(options.data), options)


if __name__ == "__main__":
    main()
