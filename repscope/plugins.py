"""Users' own code, named as `module:attribute` beside their study file.

Their modules load inside a private package. So they hide nothing that is installed, and their own imports still
find their own files first, as they would in a script.
"""

import ast
import builtins
import hashlib
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from repscope.errors import InputError

SHIPPED_FOLDER = "study"  # where a cluster's nodes find the study's folder, below their working folder
_PREFIX = "_repscope_user_"
_OUR_PACKAGES = r"(?:agents|analysis|envs|ray_app)\b"


def is_reference(text: str) -> bool:
    return re.fullmatch(r"[\w.]+:[\w.]+", text) is not None


class Plugin:
    """Stands for a user's function or class, and calls it. It pickles by name, and loads again where it lands."""

    def __init__(self, reference: str, folder: str | Path = ".") -> None:
        if not is_reference(reference):
            raise InputError(f"{reference}: name your code as module:attribute, such as task:make for make in task.py.")
        module, _, self.__name__ = reference.partition(":")
        self.module, self.reference, own = module.removesuffix(".py"), reference, Path(folder).absolute()
        is_reachable = own.drive == Path.cwd().drive  # on Windows, no relative path leads to another drive
        self.folders = [str(own), SHIPPED_FOLDER, *([os.path.relpath(own)] if is_reachable else [])]
        self.sources: dict[str, str | None] = {}
        if not callable(self.loaded):
            raise InputError(f"{reference} is neither a function nor a class.")
        # A digest of each of the user's files that the import read, blind to comments and layout.
        modules = [found for name, found in sys.modules.items() if name.startswith(f"{self._package(own)}.")]
        files = [Path(found.__file__) for found in modules if getattr(found, "__file__", None)]  # type: ignore[arg-type]
        self.sources = {file.relative_to(own).as_posix(): _digest(file) for file in files}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "loaded"}

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with users_fault(self.reference):
            return self.loaded(*arguments, **options)

    def _package(self, folder: Path) -> str:
        return _PREFIX + hashlib.sha256(f"{folder}:{self.module}".encode()).hexdigest()[:12]

    @cached_property
    def loaded(self) -> Any:
        folders = (Path(own).absolute() for own in self.folders)
        folder = next((own for own in folders if all(_digest(own / f) == d for f, d in self.sources.items())), None)
        if folder is None:
            raise InputError(f"{self.reference}: the code changed during the run, or this node lacks it. Run again.")
        if (package := self._package(folder)) not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            sys.modules[package] = module_from_spec(spec)
        with users_fault(self.reference):
            found: Any = _import(package, self.module, fromlist=("__name__",))
            for name in self.__name__.split("."):
                found = getattr(found, name)
        return found


@contextmanager
def users_fault(what: str) -> Iterator[None]:
    """Report an exception in a user's code as one message, with the line of theirs where it arose."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise as_input_error(what, error) from error


def as_input_error(what: str, error: Exception) -> InputError:
    line = users_line(traceback.walk_tb(error.__traceback__))
    message = re.sub(rf"{_PREFIX}\w+\.", "", str(error))
    if isinstance(error, ModuleNotFoundError) and re.fullmatch(_OUR_PACKAGES, error.name or ""):
        message += f". If you mean repscope's, import repscope.{error.name}"
    return InputError(f"{what} failed{f' at {line}' * bool(line)}: {type(error).__name__}: {message}")


def users_line(stack: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost place in a user's own files, of a stack that starts outermost. Empty if there is none."""
    lines = [
        f"{frame.f_code.co_filename}, line {number}"
        for frame, number in stack
        if frame.f_globals.get("__name__", "").startswith(_PREFIX)
    ]
    return lines[-1] if lines else ""


def users_modules() -> list[ModuleType]:
    return [module for name, module in list(sys.modules.items()) if name.startswith(_PREFIX)]


def _digest(file: Path) -> str | None:
    """Of the code without its layout, and with our packages under the short names that format 1 digested."""
    if not file.is_file():
        return None
    code = ast.unparse(ast.parse(file.read_bytes()))
    code = re.sub(rf"\bfrom repscope import (?={_OUR_PACKAGES})", "import ", code)
    code = re.sub(rf"\brepscope\.(?={_OUR_PACKAGES})", "", code)
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def _import(
    package: str, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """`__import__` for a user's module: their folder first, and then what is installed."""
    top, folder = name.partition(".")[0], Path(sys.modules[package].__path__[0])
    if level == 0 and ((folder / f"{top}.py").is_file() or any((folder / top).glob("*.py"))):
        try:
            return builtins.__import__(name, {"__package__": package}, locals, fromlist, 1)
        except ModuleNotFoundError as error:
            if not f"{package}.{name}.".startswith(f"{error.name}."):
                raise
    return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {
            "__import__": partial(_import, module.__name__.partition(".")[0])
        }
        # Compiled from the source each time, so that no cache is left in the user's folder, or goes stale there.
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


sys.meta_path.insert(0, _Finder)
