"""Study files: reading YAML, applying `--set`, and the settings that every study has."""

import difflib
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
)

from repscope.errors import InputError, listed

_MOST_BYTES = 1 << 20


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("names an entry twice")
    return values


def _beside_the_study(path: str, info: ValidationInfo) -> str:
    return str((Path((info.context or {}).get("folder", ".")) / Path(path).expanduser()).absolute())


Item = TypeVar("Item")
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Number, Field(le=1)]
UserPath = Annotated[str, AfterValidator(_beside_the_study)]
# A list of distinct names. `a,b` and a lone `a` are lists too, as people write them after `--set`.
Names = Annotated[
    list[Item],
    BeforeValidator(lambda value: [part.strip() for part in value.split(",")] if isinstance(value, str) else value),
    AfterValidator(_distinct),
    Field(min_length=1),
]


def without_password(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Tracking(Section):
    uri: str | None = None
    experiment: str = Field("repscope", min_length=1, max_length=250)

    @field_serializer("uri")
    def _never_store_a_password(self, uri: str | None) -> str | None:
        return uri and without_password(uri)


class StudyConfig(Section):
    study: str
    seed: Annotated[int, BeforeValidator(_not_boolean)] = 0
    seeds: Count = Field(8, le=10_000)
    checkpoint_seconds: Number = 60
    tracking: Tracking = Tracking()

    def training(self) -> dict[str, Any]:
        """The settings that shape a trained agent. A run's folder is bound to them."""
        return {k: v for k, v in self.results().items() if k not in ("seeds", "variants", "reference", "analysis")}

    def results(self) -> dict[str, Any]:
        """The settings that any result depends on."""
        return self.model_dump(mode="json", exclude={"tracking", "checkpoint_seconds"})


Config = TypeVar("Config", bound=StudyConfig)


def presets() -> dict[str, str]:
    """The text of each preset, by name."""
    entries = sorted((files("ray_app") / "presets").iterdir(), key=lambda entry: entry.name)
    return {entry.name.removesuffix(".yaml"): entry.read_text("utf-8") for entry in entries}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [str(key.value) for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if names[place] in names[:place]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_study(study: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The settings in a preset or YAML file, with each `KEY=VALUE` applied."""
    path = Path(study)
    if not path.is_file() and study not in presets():
        raise InputError(f"{study}: no such file or preset. The presets are {listed(presets(), 20)}.")
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{study}: past the limit of 1 MB for a study file. Is it the right file?")
    settings = _parse(path.read_bytes() if path.is_file() else presets()[study], study)
    if not isinstance(settings, dict):
        raise InputError(f"{study}: a study file holds `key: value` lines. Start from `repscope preset odor-quick`.")
    settings = {key: value for key, value in settings.items() if value is not None}  # a section with no lines
    for override in overrides:
        key, equals, text = override.partition("=")
        *parents, last = key.strip().split(".")
        section = settings
        for parent in parents:
            section = section.setdefault(parent, {}) if isinstance(section, dict) else None
        if not equals or not isinstance(section, dict):
            raise InputError(f"--set {override}: write KEY=VALUE with a key of the study, as in train.episodes=50.")
        value = _parse(text, f"--set {override}")
        # A path typed here counts from the current folder, and one in the file from the file's.
        section[last] = str(Path(value).absolute()) if last == "recordings" and isinstance(value, str) else value
    return settings


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}. Correct the YAML (indent with spaces).") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{source}: not YAML text. Save it as plain text in UTF-8.") from None


def validate(model: type[Config], settings: dict[str, Any], study: str) -> Config:
    folder = Path(study).parent if Path(study).is_file() else Path()
    try:
        return model.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"{study}: " + " ".join(_explain(model, fault) for fault in error.errors()[:5])) from None


def _explain(model: Any, fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if not key or isinstance(fault["input"], dict):
            return f"{key}: {message}." if key else f"{message}."
        return f"{key} is {str(fault['input'])[:60]}: {message[0].lower()}{message[1:]}."
    for part in fault["loc"][:-1]:
        if part in model.model_fields:
            annotation = model.model_fields[part].annotation
            model = next(kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields"))
    close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), model.model_fields, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"The keys there are {listed(model.model_fields, 20)}."
    return f"{key} is not a setting. {remedy}"


def flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
