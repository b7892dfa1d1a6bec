"""The `repscope` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from repscope import __version__
from repscope.errors import InputError, listed

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Cpus = Annotated[int | None, Option(min=1, help="CPUs to use on this machine. Default: all that are granted.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    """Train populations of RL agents, and compare what they represent with neural recordings."""


@app.command()
def run(
    study: Annotated[str, Argument(help="A YAML file, or a preset such as odor-quick.")],
    out: Annotated[str | None, Option(help="The run's folder. Default: runs/STUDY.")] = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    until: Annotated[str | None, Option(metavar="STAGE", help="Stop after this stage.")] = None,
    cpus: Cpus = None,
    address: Annotated[str | None, Option(help="A Ray cluster to join. Default: a private local Ray.")] = None,
) -> None:
    """Run a study to its report. The same command again resumes it."""
    from ray_app import engine

    print(*engine.run(study, out or f"runs/{Path(study).stem}", overrides or (), until, cpus, address), sep="\n")


@app.command()
def compare(
    reference: Annotated[Path, Argument(help="CSV or Parquet with a row per visit, or a square RDM as .npy.")],
    candidate: Annotated[Path, Argument(help="The data to hold against the reference.")],
    condition: Annotated[
        str, Option(metavar="COL", help="The column that names each visit's condition.")
    ] = "condition",
    stratum: Annotated[str | None, Option(metavar="COL", help="Relabel only within its groups. RDMs: a .npy.")] = None,
    questions: Annotated[str, Option(help="Any of these, parted by commas.")] = "geometry,latent,decoding",
    target: Annotated[str | None, Option(metavar="COL", help="The column to decode.")] = None,
    units: Annotated[str | None, Option(metavar="GLOB", help="The unit columns, such as 'unit_*'.")] = None,
    reduce: Annotated[str, Option(help="PCA: a share of the variance (0.8), a count (32), none or auto.")] = "auto",
    null: Annotated[str, Option(help="What a relabelling moves: conditions or visits.")] = "conditions",
    permutations: int = 10_000,
    components: Annotated[int, Option(help="The width of the common space.")] = 10,
    seed: int = 0,
    cpus: Cpus = None,
    as_json: Json = False,
) -> None:
    """Ask whether two data sets share their geometry, latent factors and decodable content."""
    from analysis.readers import Columns
    from ray_app.compare_command import compare_files

    options = {"null": null, "permutations": permutations, "components": components, "seed": seed}
    columns = Columns(condition, stratum, target, units)
    print(compare_files(reference, candidate, columns, questions, reduce, options, cpus, as_json))


@app.command()
def measure(
    file: Annotated[Path, Argument(help="CSV, Parquet or .npy, with a row per state or visit.")],
    units: Annotated[str | None, Option(metavar="GLOB", help="The feature columns, such as 'phi_*'.")] = None,
    target: Annotated[list[str] | None, Option(metavar="COL", help="A number to probe for. Repeatable.")] = None,
    target_class: Annotated[list[str] | None, Option(metavar="COL", help="A class to probe for. Repeatable.")] = None,
    sequential: Annotated[bool, Option("--sequential", help="Each row is the state after the row before.")] = False,
    largest_lipschitz: Annotated[float | None, Option(help="The largest among the runs that you compare.")] = None,
    discount: Annotated[float, Option(min=0, max=1)] = 0.99,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Give every property of a representation that the file allows, and name what the others need."""
    from ray_app.measure_command import measure_file

    options = {"largest_lipschitz": largest_lipschitz, "discount": discount, "seed": seed}
    print(measure_file(file, units, target or [], target_class or [], sequential, options, as_json))


@app.command()
def preset(name: Annotated[str | None, Argument(help="Leave it out to list the presets.")] = None) -> None:
    """Print a preset, to save and edit as a study file."""
    from ray_app.config import presets

    if name is not None and name not in presets():
        raise InputError(f"{name}: no such preset. The presets are {listed(presets(), 20)}.")
    print(presets()[name].rstrip() if name else "\n".join(presets()))


@app.command()
def ui(
    folder: Annotated[str, Argument(metavar="[DIR]", help="A run's folder. Default: the latest run below here.")] = ".",
    port: Annotated[int, Option(min=1, max=65535, help="The first port to try.")] = 5000,
) -> None:
    """Browse a run's results in MLflow, on this machine only."""
    from ray_app.ui import serve

    serve(folder, port)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except InputError as error:
        print(f"repscope: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"repscope: {error}. Finished work is kept: mend this, and run the same command.", file=sys.stderr)
        sys.exit(1)
