"""The files in a folder, and the subject, session and unit that each one's name gives."""

import re
from collections.abc import Sequence
from pathlib import Path

from repscope.analysis.labels import in_order
from repscope.analysis.readers.file_kinds import SUFFIXES, is_one_source
from repscope.analysis.readers.options import Options
from repscope.errors import InputError, listed

_FIELD = re.compile(r"\{(subject|session|unit)(?::(\d+))?\}")


def sources_in(path: Path, options: Options, out: Path | None, notes: list[str]) -> list[Path]:
    """The path itself, unless it is a folder of sources. Its tables of trials and an earlier result are none."""
    if is_one_source(path):
        return [path]
    tables = [Path(name) for name in (options.trial_table, options.event_table, options.frame_times) if name]
    others = {other.resolve() for other in [*tables, *(path / name for name in tables), *filter(None, [out])]}
    entries = [path / name for name in in_order(entry.name for entry in path.iterdir()) if name[0] not in ".~"]
    entries = [entry for entry in entries if entry.resolve() not in others]
    sources = [
        entry
        for entry in entries
        if (is_one_source(entry) if entry.is_dir() else entry.suffix.lower() in SUFFIXES)
        and not entry.name.casefold().startswith(("readme", "license"))
        and fields_of(entry, options.file_names) is not None
    ]
    if not sources:
        fitting = f" that fits {listed(options.file_names)}" if options.file_names else ""
        names = listed(entry.name for entry in entries) or "nothing"
        raise InputError(f"{path}: the folder has no data file{fitting}. It has {names}. Name other sources.")
    if left_out := [entry.name for entry in entries if entry not in sources]:
        notes.append(f"{path}: not read: {listed(left_out)}.")
    return sources


def fields_of(path: Path, patterns: Sequence[str]) -> dict[str, str] | None:
    """None, unless every pattern fits the name, with or without its suffix."""
    fields: dict[str, str] = {}
    for pattern in map(_compiled, patterns):
        if not (found := pattern.fullmatch(path.stem) or pattern.fullmatch(path.name)):
            return None
        fields |= found.groupdict()
    return fields


def _compiled(pattern: str) -> re.Pattern[str]:
    parts = _FIELD.split(pattern)
    texts, roles, lengths = parts[::3], parts[1::3], parts[2::3]
    if any("{" in text for text in texts) or len(set(roles)) < len(roles):
        raise InputError(
            f"--file-names {pattern}: a pattern has {{subject}}, {{session}} and {{unit}}, each at most once. "
            "{session:8} takes 8 characters, and * any text."
        )
    groups = [
        f"(?P<{role}>.{f'{{{length}}}' if length else '+?'})" for role, length in zip(roles, lengths, strict=True)
    ]
    literal = [re.escape(text).replace(r"\*", ".*") for text in texts]
    return re.compile("".join(text + group for text, group in zip(literal, [*groups, ""], strict=True)), re.IGNORECASE)
