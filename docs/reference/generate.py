"""`python docs/reference/generate.py` writes the three reference pages from the code."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
import yaml
from pydantic import BaseModel, TypeAdapter

import repscope
from repscope.ray_app.cli.commands import app
from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.learners import LEARNERS, learner_named

HERE = Path(__file__).parent


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _as_written(value: Any) -> str:
    return "none" if value in (None, [], {}) else f"`{json.dumps(value).replace('"', '')}`"


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in model.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield from _fields(field.annotation, f"{name}.")
        else:
            yield prefix + name, field


def _allowed(field: Any) -> str:
    """The fixed words, and the upper limit."""
    schema = json.dumps(TypeAdapter(field.rebuild_annotation()).json_schema())
    words = [word for found in re.findall(r'"enum": (\[.*?\])', schema) for word in json.loads(found)]
    limits = re.findall(r'"(?:le|maximum)": ([\d.]+)', schema)
    has_one_limit = len(limits) == 1 and '"items"' not in schema
    return ", ".join(f"`{word}`" for word in words) or (f"up to {float(limits[0]):,.0f}" if has_one_limit else "")


def settings_page() -> Iterator[str]:
    meanings, fields = yaml.safe_load((HERE / "meanings.yaml").read_text()), dict(_fields(StudyConfig))
    if unmatched := meanings.keys() ^ fields.keys():
        raise KeyError(f"meanings.yaml and the schema differ in {sorted(unmatched)}")
    yield "# Settings\n"
    yield "The keys of [a study file](../studies.md), with the defaults of `study: custom`. A paper's page has its own."
    learners, section = {name: learner_named(name) for name in LEARNERS}, None
    for key, meaning in meanings.items():
        if (prefix := key.rpartition(".")[0]) != section:
            yield f"\n## {f'`{prefix}`' if prefix else 'The study'}\n"
            yield "| key | default | allowed | meaning |\n|---|---|---|---|"
            section = prefix
        field = fields[key]
        default = "required" if field.is_required() else _as_written(field.default)
        others = [f"{name}: {_as_written(one.defaults[key])}" for name, one in learners.items() if key in one.defaults]
        readers = [name for name, one in learners.items() if key in one.own_settings]
        only = f"**{', '.join(readers)}.** " * (0 < len(readers) < len(learners))
        yield _row(f"`{key}`", "; ".join([default, *others]), _allowed(field), only + meaning)


def commands_page() -> Iterator[str]:
    yield "# Commands\n\nBad input exits with status 2 and one message. `repscope COMMAND --help` prints the same."
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [one.name.upper() for one in command.params if one.param_type_name == "argument"]
        yield f"\n## `repscope {' '.join([name, *arguments])}`\n\n{command.help}"
        if command.params:
            yield "\n| | default | meaning |\n|---|---|---|"
        for one in command.params:
            is_argument = one.param_type_name == "argument"
            shown = one.name.upper() if is_argument else " ".join(filter(None, [one.opts[0], one.metavar]))
            default = "required" if one.required else "" if one.default in (None, False) else f"`{one.default}`"
            yield _row(f"`{shown}`", default, one.help or "")


def _signature(name: str, function: Any) -> str:
    """Without the types, which an editor shows."""
    signature = inspect.signature(function, annotation_format=inspect.Format.STRING)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text)


def python_page() -> Iterator[str]:
    yield "# Python\n\nAll that `import repscope` gives. Bad input raises `repscope.InputError`."
    for name in sorted(set(repscope.__all__) - {"InputError"}, key=str.casefold):
        value = getattr(repscope, name)
        yield f"\n## `{name}`\n\n`{_signature(name, value)}`\n\n{inspect.getdoc(value)}"
        members = vars(value) if inspect.isclass(value) else {}
        described = {key: one for key, one in members.items() if key[0] != "_" and inspect.getdoc(one)}
        for place, (key, member) in enumerate(described.items()):
            if inspect.isfunction(member) or isinstance(member, property):
                title = _signature(key, member) if inspect.isfunction(member) else key
                yield "\n" * (place == 0) + f"- `{title}`: {' '.join(member.__doc__.split())}"


def pages() -> dict[Path, str]:
    makers = {"settings": settings_page, "commands": commands_page, "python": python_page}
    return {HERE / f"{name}.md": "\n".join(make()) + "\n" for name, make in makers.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
