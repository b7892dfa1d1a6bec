"""The kinds of value that settings take, and how a bad one is explained."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from repscope.analysis.reduction import check_amount
from repscope.errors import InputError, listed
from repscope.plugins import Plugin, is_reference


def not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def as_list(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("names an entry twice")
    return values


def _beside_the_study(path: str, info: ValidationInfo) -> str:
    return str((Path((info.context or {}).get("folder", ".")) / Path(path).expanduser()).absolute())


def _one_or_several_paths(paths: Any, info: ValidationInfo) -> str | list[str]:
    if isinstance(paths, str):
        return _beside_the_study(paths, info)
    if not (isinstance(paths, list) and paths and all(isinstance(path, str) for path in paths)):
        raise ValueError("expected a file, or a list of files")
    return [_beside_the_study(path, info) for path in paths]


def _plugin(reference: Any, info: ValidationInfo) -> Plugin:
    return (
        reference if isinstance(reference, Plugin) else Plugin(str(reference), (info.context or {}).get("folder", "."))
    )


def _builtin_or_plugin(name: Any, info: ValidationInfo) -> Any:
    if name is None:
        raise ValueError("it needs a name")
    return _plugin(name, info) if isinstance(name, Plugin) or is_reference(str(name)) else str(name)


def code_or(kind: Any) -> tuple[AfterValidator, PlainSerializer]:
    """Annotations of a setting that is the user's code, or else a value of that kind."""
    adapter = TypeAdapter(kind)

    def validated(given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, Plugin) or (isinstance(given, str) and is_reference(given)):
            return _plugin(given, info)
        return adapter.validate_python(given.lower() if isinstance(given, str) else given)

    return AfterValidator(validated), _AS_WRITTEN


Item = TypeVar("Item")
Count = Annotated[int, BeforeValidator(not_boolean), Field(ge=1)]
Number = Annotated[float, BeforeValidator(not_boolean), Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Number, Field(le=1)]
UserPath = Annotated[str, AfterValidator(_beside_the_study)]
UserPaths = Annotated[Any, AfterValidator(_one_or_several_paths)]
_AS_WRITTEN = PlainSerializer(lambda value: getattr(value, "reference", value))
Code = Annotated[Any, AfterValidator(_plugin), _AS_WRITTEN]
NameOrCode = Annotated[Any, AfterValidator(_builtin_or_plugin), _AS_WRITTEN]
Width = Annotated[Count, Field(le=4096)]
Steps = Annotated[Count, Field(le=100_000_000)]
Rate = Annotated[Number, Field(gt=0)]
Flag = Annotated[bool, Field(strict=True)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,59}$")]  # fit to name a folder and a column
# A list of distinct names. `a,b` and a lone `a` are lists too, as people write them after `--set`.
Names = Annotated[
    list[Item],
    BeforeValidator(as_list),
    AfterValidator(_distinct),
    Field(min_length=1),
]


def without_password(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)


def _checked_amount(amount: float | None) -> float | None:
    check_amount(amount)
    return amount


Amount = Annotated[
    float | None,
    BeforeValidator(lambda value: None if str(value).lower() == "none" else value),
    AfterValidator(_checked_amount),
]


def _keywords(annotation: Any) -> set[str]:
    """The fixed words that a setting of this type allows."""
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {word for inner in get_args(annotation) for word in _keywords(inner)}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        keywords = _keywords(cls.model_fields[str(info.field_name)].annotation)

        def known(word: Any) -> Any:
            return word.lower() if isinstance(word, str) and word.lower() in keywords else word

        return list(map(known, value)) if isinstance(value, list) else known(value)


def plugins_in(value: Any) -> Iterator[Plugin]:
    if isinstance(value, Plugin):
        yield value
    elif isinstance(value, BaseModel | dict | list):
        for part in value if isinstance(value, list) else dict(value).values():
            yield from plugins_in(part)


def code_of(value: Any) -> dict[str, Any]:
    """A digest of each file of the user's code that these settings name."""
    return {f"the code in {name}": own for plugin in plugins_in(value) for name, own in plugin.sources.items()}


def assign(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. The keys of a grid, and of a variant's changes, hold dots themselves."""
    *parents, last = key.split(".", {"grid": 1, "variants": 2}.get(key.partition(".")[0], -1))
    for parent in parents:
        if isinstance(name := settings.get(parent), str) and parent == "env":
            settings[parent] = {"name": name}
        if not isinstance(settings := settings.setdefault(parent, {}), dict):
            raise InputError(f"{key}: {parent} is a value, and has no keys beneath it.")
    settings[last] = value


@contextmanager
def explain(model: type[BaseModel], source: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{source}: " + " ".join(_explain(model, fault) for fault in error.errors()[:5])) from None


def _explain(model: Any, fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if not key or isinstance(fault["input"], dict):
            return f"{key}: {message}." if key else f"{message}."
        if isinstance(fault.get("ctx", {}).get("error"), InputError):
            return f"{key}: {message}."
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
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
