"""The one schema behind params.yaml, --config, --set and the Kubeflow parameters."""

import difflib
import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from pydantic import ValidationError as SchemaError

from masksift.runtime.errors import MasksiftError
from masksift.runtime.yaml_text import parse_yaml

PathLike = str | os.PathLike[str]
Sources = PathLike | Sequence[PathLike]
Share = Annotated[float, Field(ge=0, le=1)]
Score = Annotated[float, Field(ge=0, le=100)]
Side = Annotated[int, Field(ge=32, le=4096)]


def _in_percent(score: float) -> float:
    if 0 < score <= 1:
        raise ValueError(f"scores run from 0 to 100, so write {100 * score:g} if that is meant, or 0 for no floor")
    return score


Floor = Annotated[Score, AfterValidator(_in_percent)]


class MethodEntry(NamedTuple):
    path: str  # of its `Method`, which is imported only to train
    pseudo_labels: bool  # whether the labelling has to run for it


METHODS = {
    "omni": MethodEntry("masksift.training.methods.omni:Omni", True),
    "supervised": MethodEntry("masksift.training.methods.supervised:Supervised", False),
    "metaseg": MethodEntry("masksift.training.methods.metaseg:MetaSeg", True),
    "cps": MethodEntry("masksift.training.methods.cps:CrossPseudoSupervision", False),
    "mutual-correction": MethodEntry("masksift.training.methods.mutual_correction:MutualCorrection", False),
    "pseudo-labels": MethodEntry("masksift.training.methods.pseudo_labels:PseudoLabels", True),
    "fine-tune": MethodEntry("masksift.training.methods.fine_tune:FineTune", True),
    "ideal-weights": MethodEntry("masksift.training.methods.ideal_weights:IdealWeights", True),
}


def _known_method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(f"the methods are {', '.join(METHODS)}")
    return name


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class DataConfig(Section):
    sources: list[Path] = []
    val: Path | None = None
    val_share: Share = 0.2
    group_by: re.Pattern[str] | None = None
    rename: dict[str, str] = {}
    ignore: list[str] = []
    images_without_objects: Literal["auto", "empty", "unlabeled"] = "auto"
    skip_bad_files: bool = False
    allow_drafts: bool = False
    masked_share: Share = 1.0
    withheld_sources: list[Path] = []
    withheld_as: Literal["boxes", "scribbles", "points", "unlabeled"] = "unlabeled"

    @property
    def all_sources(self) -> list[Path]:
        return [*self.sources, *self.withheld_sources, *filter(None, [self.val])]


class NetworkConfig(Section):
    trunk: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    head: Literal["context", "light", "fcn", "deeplabv1", "deeplabv3plus", "unet", "upernet"] = "context"
    image_size: Side | tuple[Side, Side] | None = None
    tile_size: Side | tuple[Side, Side] | None = None
    scale: Annotated[float, Field(gt=0, le=4)] | None = None
    detail: bool | None = None

    @model_validator(mode="after")
    def _resizes_one_way(self) -> Self:
        if self.scale and self.image_size:
            raise ValueError("set either scale or image_size")
        return self


class OptimizerConfig(Section):
    name: Literal["auto", "muon", "adamw", "sgd"] = "auto"
    rate: PositiveFloat = 2e-3
    trunk_rate: PositiveFloat = 2e-5
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["cosine", "poly"] = "cosine"
    warmup_share: Share = 0.05


class AugmentConfig(Section):
    flip: bool | None = None
    turn: bool | None = None
    photometric: bool = True
    exposure: Annotated[float, Field(ge=0, lt=1)] | None = None
    scale: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.5)
    crop_size: Side | None = None


class MetaSegConfig(Section):
    fused_features: bool = True
    label_embedding: bool = True
    prototypes: bool = True
    prototypes_per_class: PositiveInt = 8
    rate: PositiveFloat = 1e-3
    initial_bias: float = 2.0
    meta_loss: Literal["sign", "gradient", "none"] = "sign"
    meta_weight: PositiveFloat = 0.1
    meta_every: PositiveInt = 16
    decoupled_layers: NonNegativeInt | Literal["trunk", "decoder"] = "trunk"
    calibration: bool = True
    train_on_masks: bool = True


class CrossConfig(Section):
    cps_weight: NonNegativeFloat = 1.5
    correction_weight: NonNegativeFloat = 1.0
    mffa: bool = True
    ramp_share: Share = 0.3
    strong_augmentation: bool = True


class OmniConfig(Section):
    calibration: bool = True
    teacher: bool = True
    doubt: Share = 0.3
    dice_weight: NonNegativeFloat = 0.5
    class_balance: Share = 0.5
    channel_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    smoothness: NonNegativeFloat = 2


class TrainConfig(Section):
    method: Annotated[str, AfterValidator(_known_method)] = "omni"
    start_from: Path | None = None
    baseline: bool = True
    steps: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bf16", "float32"] = "auto"
    freeze_trunk: bool | None = None
    trunk_steps: NonNegativeInt | None = None
    compile: bool | None = None
    loss_stride: PositiveInt = 7
    fine_tune_share: Share = 0.25
    fine_tune_rate: PositiveFloat = 0.1
    network: NetworkConfig = NetworkConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    augment: AugmentConfig = AugmentConfig()
    omni: OmniConfig = OmniConfig()
    metaseg: MetaSegConfig = MetaSegConfig()
    cross: CrossConfig = CrossConfig()

    @model_validator(mode="after")
    def _compiles_only_decoupled_trunks(self) -> Self:
        if self.compile and isinstance(self.metaseg.decoupled_layers, int):
            raise ValueError("compile needs metaseg.decoupled_layers to be trunk or decoder")
        return self

    def elsewhere(self) -> "TrainConfig":
        """For a later stage, which may have no GPU."""
        return self.model_copy(update={"device": "auto"}) if self.device == "cuda" else self

    @property
    def uses_pseudo_labels(self) -> bool:
        return METHODS[self.method].pseudo_labels


class PseudoLabelConfig(Section):
    labeler: Literal["auto", "sam", "sam-head", "grabcut", "rectangle", "bap", "self-training", "none"] = "auto"
    sam_weights: str = "facebook/sam2.1-hiera-tiny"
    sam_size: Annotated[int, Field(ge=256, le=1024, multiple_of=128)] = 512
    teacher: dict[str, Any] = {}  # any of the `train` settings

    @field_validator("teacher")
    @classmethod
    def _holds_train_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return TrainConfig.model_validate(settings).model_dump(mode="json", exclude_unset=True)

    @property
    def teaching(self) -> TrainConfig:
        return TrainConfig.model_validate({"method": "supervised"} | self.teacher)


class UserExpectation(Section):
    table: Literal["images", "classes", "pseudo_labelled_images", "pseudo_labelled_classes"] = "images"
    type: str
    kwargs: dict[str, Any]
    severity: Literal["error", "warning"] = "error"


class ChecksConfig(Section):
    expectations: list[UserExpectation] = []
    min_pseudo_label_iou: Floor = 50
    min_box_fill: Share = 0.05


class ExportConfig(Section):
    device: Literal["auto", "cpu", "cuda", "tensorrt"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    compact: bool = False
    compact_trunk: str = "mobilenetv3_large_100.ra_in1k"
    compact_steps: PositiveInt | None = None


class GateConfig(Section):
    min_miou: Floor | None = None
    max_drop: Score = 0
    deploy_unscored: bool = False
    deploy_incomparable: bool = False


class DeployConfig(Section):
    s3: Annotated[str, Field(pattern=r"^s3://[^/]+/[^/]")] | None = None
    triton: Annotated[str, Field(pattern=r"^[^/]+:\d+$")] | None = None
    timeout: PositiveFloat = 300
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("set tls_cert and tls_key together")
        return self

    def require_files(self) -> None:
        for file in filter(None, (self.tls_ca, self.tls_cert, self.tls_key)):
            if not file.is_file():
                raise MasksiftError(f"{file}: no such file. Check the deploy.tls_ settings.")


class MonitoringConfig(Section):
    textfile_folder: Path | None = None
    pushgateway: Annotated[str, Field(pattern=r"^https?://")] | None = None
    mlflow: Annotated[str, Field(pattern=r"^https?://")] | None = None
    tensorboard: Path | None = None
    name: Annotated[str, Field(min_length=1)] | None = None


class Config(Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data: DataConfig = DataConfig()
    pseudo_label: PseudoLabelConfig = PseudoLabelConfig()
    checks: ChecksConfig = ChecksConfig()
    train: TrainConfig = TrainConfig()
    export: ExportConfig = ExportConfig()
    gate: GateConfig = GateConfig()
    deploy: DeployConfig = DeployConfig()
    monitoring: MonitoringConfig = MonitoringConfig()

    def with_sources(self, sources: Sequence[PathLike], val: PathLike | None) -> "Config":
        """Sources given as arguments replace those in the settings."""
        given = {"data.sources": sources, "data.val": val}
        return self.with_settings({key: value for key, value in given.items() if value})

    def anchored(self, folder: Path) -> "Config":
        """With relative sources taken to lie in `folder`."""
        data = self.data
        return self.with_settings(
            {
                "data.sources": [folder / path for path in data.sources],
                "data.withheld_sources": [folder / path for path in data.withheld_sources],
                "data.val": data.val and folder / data.val,
                "monitoring.tensorboard": self.monitoring.tensorboard and folder / self.monitoring.tensorboard,
                "train.start_from": self.train.start_from and folder / self.train.start_from,
            }
        )

    def resolved(self) -> "Config":
        """With all that `pseudo_label` takes from `train` written into it, so that each section stands alone."""
        return self.model_copy(update={"pseudo_label": self._labelling()})

    def _labelling(self) -> PseudoLabelConfig:
        if not self.train.uses_pseudo_labels:  # no time goes into labels that it would not use
            return PseudoLabelConfig(labeler="none")
        own, train = self.pseudo_label.teaching, self.train
        followed = {key: getattr(train, key) for key in ("device", "precision") if getattr(own, key) == "auto"}
        # Whoever trains from a local folder may be offline.
        if own.network.trunk == NetworkConfig().trunk and Path(train.network.trunk).is_dir():
            followed["network"] = own.network.model_copy(update={"trunk": train.network.trunk})
        teacher = own.model_copy(update=followed).model_dump(mode="json", exclude_defaults=True)
        return self.pseudo_label.model_copy(update={"teacher": teacher | {"method": own.method}})

    def with_assignments(self, assignments: Sequence[str]) -> "Config":
        return self.with_settings(assigned(assignments))

    def with_settings(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with some dotted keys changed, such as `{"train.steps": 100}`."""
        tree = self.model_dump(mode="json")
        for key, value in settings.items():
            *parents, leaf = key.split(".")
            section = tree
            for parent in parents:
                section = section.setdefault(parent, {})
                if not isinstance(section, dict):
                    raise MasksiftError(_unknown_key(key))
            section[leaf] = value
        return _validated(tree, "settings")


def assigned(assignments: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise MasksiftError(f"--set {assignment}: no value is given. Write KEY=VALUE, as in train.steps=500.")
        settings[key.strip()] = parse_yaml(value, f"--set {key}")
    return settings


def parse_config(text: str | bytes, origin: str) -> Config:
    tree = parse_yaml(text, origin)
    return _validated({} if tree is None else tree, origin)


def load_config(file: Path | None = None, assignments: Sequence[str] = ()) -> Config:
    """The defaults, overridden by a YAML file and then by KEY=VALUE assignments."""
    if file and not file.is_file():
        raise MasksiftError(f"{file}: no such config file. Check the path.")
    return (parse_config(file.read_bytes(), str(file)) if file else Config()).with_assignments(assignments)


def resolve_config(
    sources: Sources, val: PathLike | None, config: Config | PathLike | None, settings: Mapping[str, Any] | None
) -> Config:
    """The settings of a Python call, from its arguments."""
    base = config if isinstance(config, Config) else load_config(Path(config) if config else None)
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    return base.with_settings(settings or {}).with_sources(listed, val)


def flattened(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by their dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        inner = flattened(value) if isinstance(value, Mapping) else {"": value}
        flat |= {f"{name}.{key}".removesuffix("."): leaf for key, leaf in inner.items()}
    return flat


def dotted_keys(section: type[BaseModel] = Config) -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        nested = isinstance(field.default, Section)
        keys += [f"{name}.{key}" for key in dotted_keys(type(field.default))] if nested else [name]
    return keys


def _validated(tree: Any, origin: str) -> Config:
    try:
        return Config.model_validate(tree)
    except SchemaError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"])) or "the top level"
            unknown = fault["type"] == "extra_forbidden"
            faults.append(
                _unknown_key(key) if unknown else f"{key} cannot be {reprlib.repr(fault['input'])}. {fault['msg']}."
            )
        raise MasksiftError(f"{origin}: {' '.join(faults)}") from error


def _unknown_key(key: str) -> str:
    keys = [*dotted_keys(), *(f"pseudo_label.teacher.{key}" for key in dotted_keys(TrainConfig))]
    if key in keys:
        return f"{key} must be written as nested sections in a file, not with dots."
    closest = difflib.get_close_matches(key, keys, n=1)
    return f"unknown config key {key}. " + (f"Did you mean {closest[0]}?" if closest else "Remove it.")
