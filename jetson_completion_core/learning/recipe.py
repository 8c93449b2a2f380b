"""A training recipe: everything that decides the weights. See config/ for examples."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Mapping, Sequence, Tuple

from ..bags.layout import Selection
from ..errors import SettingsError
from ..settings import Settings, read_yaml, setting, updated
from .model.base import NetworkSettings

_SHARE, _WEIGHT, _STEPS = (0, 1), (0, 1e6), (0, 1e9)
_TEACHERS = ("none", "maps", "truth")


@dataclass(frozen=True)
class Source(Settings):
    """One dataset of the mix, and how its frames become samples."""

    path: str = setting("", "A folder or bag under --data, or generated:KIND:COUNT")
    weight: float = setting(
        1.0, "Its share of the samples, against the others'", within=(1e-6, 1e6)
    )
    only: str = setting("*", "Use the frames whose names match this pattern")
    exclude: str = setting("", "Leave out the frames whose names match this pattern")
    first_share: float = setting(
        1.0, "Use only this share of the frames, from the first on", within=_SHARE
    )
    limit: int = setting(0, "Use at most this many frames, evenly spread; 0 for all", within=_STEPS)
    in_memory: bool = setting(False, "Keep frames once read: faster, for small sets")
    labels: str = setting(
        "auto",
        "auto: the truth, else held-out beams; both: held-out beams where there is no truth",
        choices=("auto", "beams", "both"),
    )
    completion_teacher: str = setting(
        "none",
        "truth: exact depth stands in; model: teacher_model completes each frame as it is read",
        choices=(*_TEACHERS, "model"),
    )
    monocular_teacher: str = setting("none", "truth: exact depth stands in", choices=_TEACHERS)
    teachers: str = setting("", "The folder that `teach --out` wrote, if not the dataset's own")
    beam_steps: Tuple[int, ...] = setting(
        (1,), "Keep every n-th beam; one is drawn", within=(1, 32)
    )
    held_out: float = setting(0.1, "Share of beams held out when all would be kept", within=_SHARE)
    points_share: float = setting(
        0.0, "Samples whose input is random pixels of truth", within=_SHARE
    )
    points: Tuple[int, ...] = setting((500,), "How many pixels; one is drawn", within=(1, 1e7))
    zooms: Tuple[float, ...] = setting((1.0,), "Resize the frame; one is drawn", within=(0.1, 8))
    max_gap_px: int = setting(
        0, "Unlabel gaps in the input wider than this; 0: none", within=(0, 999)
    )

    bag: Selection = Selection()
    uneven: float = setting(0.0, "Share of thinned scans with uneven, broken beams", within=_SHARE)
    teacher_model: str = setting("", "What `teach --completion` would take, such as large")
    exact_edges: bool = setting(False, "Exempt it from image_shift_px and clutter")
    remembered: float = setting(
        0.0, "Share of samples that get remembered returns, drawn from their labels", within=_SHARE
    )
    obstacles: float = setting(
        0.0, "Share of samples with a thin obstacle pasted in", within=_SHARE
    )
    unhit_bars: float = setting(
        0.0, "Share of samples with a level bar pasted in that no beam hits", within=_SHARE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.beam_steps and self.points and self.zooms):
            raise SettingsError("'beam_steps', 'points' and 'zooms' each need at least one number")
        if bool(self.teacher_model) != (self.completion_teacher == "model"):
            raise SettingsError("give 'teacher_model' and 'completion_teacher: model' together")


@dataclass(frozen=True)
class Augmentation(Settings):
    """What is varied in every sample. Returns are moved or dropped, never interpolated."""

    crop: Tuple[int, ...] = setting((352, 1216), "Height and width", within=(32, 8192))
    crops_per_frame: int = setting(1, "Samples cut from each frame that is read", within=(1, 64))
    flip: bool = setting(True, "Mirror half of the samples")
    colour: float = setting(0.3, "Strength of the colour jitter", within=_SHARE)
    blank_image: float = setting(0.0, "Share of samples with a black or white image", within=_SHARE)
    image_shift_px: float = setting(
        0.0, "Spread of a random offset of the image from the depth", within=(0, 64)
    )
    clutter: float = setting(0.0, "Share of images with false edges laid over them", within=_SHARE)
    dropout: float = setting(0.0, "Share of samples that lose some returns", within=_SHARE)
    typical_depth_m: float = setting(
        0.0, "Scale each frame's median to this; 0: no", within=(0, 999)
    )
    far_crops: bool = setting(False, "Prefer crops around far returns, and leave out the sky")
    holes: float = setting(
        0.0,
        "Share of samples that lose the returns in an ellipse, but not its labels",
        within=_SHARE,
    )
    camera_faults: float = setting(
        0.0, "Share of images with blur, noise, dim light, glare or compression", within=_SHARE
    )
    mixed_returns: float = setting(
        0.0, "Share of samples with returns between an edge and its background", within=_SHARE
    )
    stray_returns: float = setting(
        0.0, "Share of samples with single returns from the air, as in rain or dust", within=_SHARE
    )
    most_pasted: int = setting(
        1, "A sample that gets obstacles or bars gets up to this many of each", within=(1, 32)
    )
    remembered_bars: float = setting(
        0.0, "Share of the unhit bars that earlier scans have hit", within=_SHARE
    )
    remembered_noise_m: float = setting(
        0.0, "Remembered returns get a range noise of up to this spread", within=(0, 0.5)
    )
    outer_beams: float = setting(
        0.0,
        "Share of samples whose returns end at a level line, with labels a little past it",
        within=_SHARE,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.crop) != 2 or any(side % 32 for side in self.crop):
            raise SettingsError(
                f"'crop' is a height and a width in multiples of 32, not {self.crop}"
            )


@dataclass(frozen=True)
class LossSettings(Settings):
    """The weights of eq. 9 to 13, and the shape of the depth error in eq. 8 and 10."""

    completion: float = setting(1.0, "Weight of the completion teacher", within=_WEIGHT)
    sparse: float = setting(1.0, "alpha: weight of the labels", within=_WEIGHT)
    structure: float = setting(
        1.0, "lambda_Struct: weight of the monocular teacher", within=_WEIGHT
    )
    ssim: float = setting(1.0, "lambda_SSIM", within=_WEIGHT)
    edge: float = setting(5.0, "lambda_edge", within=_WEIGHT)
    adapt: bool = setting(True, "Adjust sparse, ssim and edge from validation MAE and RMSE")
    squared: float = setting(1.0, "Weight of the mean squared error beside MAE", within=_WEIGHT)
    root: float = setting(0.0, "Weight of RMSE, which outliers sway less", within=_WEIGHT)
    relative: float = setting(0.0, "Weight of the error in log depth", within=_WEIGHT)
    farther: float = setting(0.0, "Further share of an error that is too far", within=_WEIGHT)
    farthest: float = setting(
        0.0, "Limit the labels to this many times the farthest return nearby; 0: no", within=(0, 99)
    )
    ripple: float = setting(0.0, "Weight of stripes that the teacher lacks", within=_WEIGHT)
    confidence: float = setting(0.05, "Weight of learning to predict the error", within=_WEIGHT)
    mixture: float = setting(0.3, "Weight of the three surfaces' likelihood", within=_WEIGHT)
    doubt: float = setting(0.5, "Weight of learning when a surface is wrong", within=_WEIGHT)
    thin: float = setting(2.5, "For doubt: worth of a right pixel on a thin thing", within=_WEIGHT)
    phantom: float = setting(1.0, "For doubt: harm of a phantom, in right pixels", within=_WEIGHT)
    seen_through: float = setting(
        8.0,
        "For doubt: further harm of a pixel behind a near thing that no beam hit",
        within=_WEIGHT,
    )
    too_far: float = setting(0.45, "For doubt: harm of a pixel too far", within=_WEIGHT)
    too_near: float = setting(0.65, "For doubt: harm of a near pixel too near", within=_WEIGHT)

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.farthest < 1:
            raise SettingsError(
                "'farthest' is a ratio of at least 1, such as 1.03, or 0 for no limit"
            )


@dataclass(frozen=True)
class Schedule(Settings):
    """Eq. 14, then fine-tuning on the labels alone, under one cosine."""

    stage1_steps: int = setting(1000, "T1: the completion teacher alone", within=_STEPS)
    stage2_steps: int = setting(1000, "T2 - T1: both teachers and the labels", within=_STEPS)
    finetune_steps: int = setting(0, "The labels alone", within=_STEPS)
    single_stage: bool = setting(False, "Spend stage 1's steps as stage 2")
    warmup_steps: int = setting(0, "The learning rate rises over these", within=_STEPS)
    freeze_norms_at: float = setting(
        1.0, "Share of the run after which batch norms fix", within=_SHARE
    )
    validate_every: int = setting(1000, "Steps between validations", within=(1, 1e9))
    checkpoint_every: int = setting(200, "Steps between checkpoints", within=(1, 1e9))
    log_every: int = setting(50, "Steps between log lines", within=(1, 1e9))

    @property
    def steps(self) -> int:
        """The length of the run."""
        return self.stage1_steps + self.stage2_steps + self.finetune_steps

    def stage(self, step: int) -> str:
        """The stage of a step, counted from 0."""
        if step < self.stage1_steps and not self.single_stage:
            return "stage1"
        return "stage2" if step < self.stage1_steps + self.stage2_steps else "finetune"

    def rate_share(self, step: int) -> float:
        """The learning rate at a step, as a share of its peak."""
        return (
            min(1, (step + 1) / (self.warmup_steps + 1))
            * (1 + math.cos(math.pi * step / self.steps))
            / 2
        )


@dataclass(frozen=True)
class OptimiserSettings(Settings):
    """How the gradients move the weights."""

    name: str = setting(
        "adam", "muon orthogonalises the kernels' updates", choices=("adam", "muon")
    )
    learning_rate: float = setting(1e-3, "At its peak", within=(0, 1e6))
    weight_decay: float = setting(0.0, "Decoupled, on kernels only", within=(0, 10))
    batch_size: int = setting(15, "Per process", within=(1, 4096))
    clip_norm: float = setting(5.0, "Longest gradient", within=(1e-6, 1e12))
    precision: str = setting(
        "auto",
        "auto is mixed on a GPU; mixed is float16 there, and bfloat16 on a CPU",
        choices=("auto", "mixed", "fp32"),
    )


@dataclass(frozen=True)
class Recipe(Settings):
    """The whole recipe."""

    seed: int = setting(0, "Decides the first weights and every sample", within=(0, 2**31))
    datasets: Tuple[Source, ...] = setting((), "What to train on")
    validation: Tuple[Source, ...] = setting((), "What to choose weights and adjust the loss by")
    network: NetworkSettings = NetworkSettings(variant="auto")
    augmentation: Augmentation = Augmentation()
    loss: LossSettings = LossSettings()
    schedule: Schedule = Schedule()
    optimiser: OptimiserSettings = OptimiserSettings()
    licence: str = setting("", "Of the data. The weights carry it, with that of --init")
    earlier_runs: Tuple[str, ...] = setting(
        (),
        "Without --init these run first, each from the one before. Each is recipe names with spaces",
    )

    @property
    def has_teacher(self) -> bool:
        """Whether any dataset has a teacher of either kind."""
        pairs = ((each.completion_teacher, each.monocular_teacher) for each in self.datasets)
        return any(pair != ("none", "none") for pair in pairs)

    def starting_from(self, stored: NetworkSettings | None) -> Recipe:
        """With a definite network. `stored` is that of the run to resume, or of --init.

        A recipe that names no network takes the stored one, and one that names only its size takes
        the stored variant. So a run goes on as it began, whichever variant was shipped then.
        """
        start = stored or NetworkSettings()
        if self.network == Recipe().network:
            return replace(self, network=start)
        if self.network.variant == "auto":
            return replace(self, network=replace(self.network, variant=start.variant))
        return self


def load_recipe(paths: Sequence[Path], changes: Mapping[str, Any] | None = None) -> Recipe:
    """The defaults, overridden by each file in turn and then by `changes`."""
    recipe = Recipe()
    for path in paths:
        content = read_yaml(path)
        try:
            recipe = updated(recipe, content)
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from error
    return updated(recipe, changes or {})
