"""The training loop of every network, with checkpoints."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from ...core.progress import SILENT, Progress

log = logging.getLogger(__name__)

# The remaining steps use batch normalization as inference does, without the noise of a batch.
FREEZE_BATCH_NORM_FRACTION = 0.8
WARMUP_STEPS = 50
DECAY_FRACTION = 0.7  # the learning rate falls linearly to 0 over this last part of the steps
CHECKPOINT_COUNT = 8
MAX_GRADIENT_NORM = 1

# Called with the first step's index and the device; yields the loss of each successive batch.
type LossIteratorFactory = Callable[[int, torch.device], Iterator[Tensor]]


@dataclass(frozen=True)
class ValidationRecord:
    step: int
    loss: float  # the mean training loss since the previous record
    score: float | None  # on the validation data, if there is any
    cpu_seconds: float


@dataclass(frozen=True)
class TrainingConfig:
    step_count: int
    checkpoint_path: Path | None = None
    learning_rate_factor: float = 1
    freeze_batch_norm: bool = False  # from the first step, as fine-tuning on one scene needs


def compute_learning_rate_factor(config: TrainingConfig, step: int) -> float:
    """Return the multiplier of the optimizers' learning rates: warm-up, plateau, linear decay."""
    warmup = (step + 1) / min(WARMUP_STEPS, config.step_count / 4)
    decay = (1 - step / config.step_count) / DECAY_FRACTION
    return config.learning_rate_factor * min(warmup, 1, decay)


def fit(
    network: nn.Module,
    iterate_losses: LossIteratorFactory,
    create_optimizers: Callable[[nn.Module], Sequence[Optimizer]],
    config: TrainingConfig,
    progress: Progress = SILENT,
    validate: Callable[[], float | None] = lambda: None,
    update_dataset: Callable[[], None] = lambda: None,
) -> list[ValidationRecord]:
    """Train `network` in place, resuming from the checkpoint if it exists.

    `update_dataset` runs before the step that follows a checkpoint, so also on resuming.
    Returns the learning curve, and leaves the network on the CPU in evaluation mode.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    log.info("Training on the %s.", "GPU" if device.type == "cuda" else "CPU")
    network.to(device, memory_format=torch.channels_last)
    optimizers = create_optimizers(network)
    schedule = partial(compute_learning_rate_factor, config)
    schedulers = [LambdaLR(optimizer, schedule) for optimizer in optimizers]
    stateful_objects = [network, *optimizers, *schedulers]
    curve = _load_checkpoint(config.checkpoint_path, stateful_objects)
    first_step = curve[-1].step if curve else 0
    start_time = time.process_time() - (curve[-1].cpu_seconds if curve else 0)
    checkpoint_interval = max(config.step_count // CHECKPOINT_COUNT, 1)
    loss_iterator = iterate_losses(first_step, device)
    losses = []
    for step in range(first_step + 1, config.step_count + 1):
        progress.report((step - 1) / config.step_count)
        if curve and curve[-1].step == step - 1:
            update_dataset()
        is_frozen = step > FREEZE_BATCH_NORM_FRACTION * config.step_count
        network.train(not (is_frozen or config.freeze_batch_norm))
        losses.append(train_step(network, loss_iterator, optimizers, device))
        for scheduler in schedulers:
            scheduler.step()
        if step % checkpoint_interval == 0 or step == config.step_count:
            network.eval()
            score = validate()
            curve.append(
                ValidationRecord(step, fmean(losses), score, time.process_time() - start_time)
            )
            losses.clear()
            log.info("Step %d of %d: loss %.4f.", step, config.step_count, curve[-1].loss)
            if config.checkpoint_path:
                _save_checkpoint(config.checkpoint_path, stateful_objects, curve)
    network.cpu().eval()
    return curve


def train_step(
    network: nn.Module,
    loss_iterator: Iterator[Tensor],
    optimizers: Sequence[Optimizer],
    device: torch.device,
) -> float:
    """Update the weights from the next batch, and return its loss."""
    with torch.autocast(device.type, torch.bfloat16, enabled=_has_native_bfloat16(device)):
        loss = next(loss_iterator)
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def _has_native_bfloat16(device: torch.device) -> bool:
    """Native bfloat16 halves the time of a step; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _load_checkpoint(path: Path | None, stateful_objects: Sequence) -> list[ValidationRecord]:
    if not path or not path.exists():
        return []
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    for stateful_object, state in zip(stateful_objects, checkpoint["states"], strict=True):
        stateful_object.load_state_dict(state)
    torch.set_rng_state(checkpoint["rng_state"])
    curve = [ValidationRecord(*values) for values in checkpoint["curve"]]
    log.info("Resuming from step %d.", curve[-1].step)
    return curve


def _save_checkpoint(path: Path, stateful_objects: Sequence, curve: list[ValidationRecord]) -> None:
    checkpoint = {
        "states": [stateful_object.state_dict() for stateful_object in stateful_objects],
        "rng_state": torch.get_rng_state(),
        "curve": [astuple(record) for record in curve],
    }
    temporary_path = path.with_suffix(".partial")
    torch.save(checkpoint, temporary_path)
    temporary_path.replace(path)
