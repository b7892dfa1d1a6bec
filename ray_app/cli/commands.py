"""The `repscope` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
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
Condition = Annotated[
    str,
    Option(
        metavar="COL", help="Names each visit's condition. Several, with commas, are crossed. none: a series of trials."
    ),
]
Stratum = Annotated[
    str | None,
    Option(metavar="COL", help="The null relabels only within its groups. Default: a column named stratum. Or none."),
]
Target = Annotated[
    str | None, Option(metavar="COL", help="The class to decode. Default: a column named target. Or none.")
]
Units = Annotated[str | None, Option(metavar="GLOB", help="The units to take, such as 'unit_*' or 'F3,F4,Cz'.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="A study's steps: the layer, if several were recorded.")]
StudyName = Annotated[str, Argument(help="A YAML file, or a preset such as odor-quick.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Until = Annotated[str | None, Option(metavar="STAGE", help="Stop after this stage.")]
JobsUrl = Annotated[str, Option(metavar="URL", help="The cluster's Jobs API, such as http://127.0.0.1:8265.")]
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
    study: StudyName,
    out: Annotated[str | None, Option(help="The run's folder, or an object store's URI. Default: runs/STUDY.")] = None,
    overrides: Overrides = None,
    until: Until = None,
    cpus: Cpus = None,
    address: Annotated[
        str | None, Option(help="HOST:PORT of a Ray cluster to join. Default: a private local Ray.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, with its time, memory and disk.")] = False,
) -> None:
    """Run a study to its report. The same command again resumes it."""
    from repscope.ray_app.study import engine

    arguments = study, out or f"runs/{Path(study).stem}", overrides or (), until, cpus
    try:
        print(*(engine.dry_run(*arguments) if dry_run else engine.run(*arguments, address)), sep="\n")
    except KeyboardInterrupt, SystemExit:  # while Ray starts, it turns SIGTERM into an exit
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        raise typer.Exit(130) from None


@app.command()
def submit(
    study: StudyName,
    address: JobsUrl,
    out: Annotated[str | None, Option(help="A shared folder or a URI. Default: ~/repscope-runs/STUDY there.")] = None,
    overrides: Overrides = None,
    until: Until = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and leave it running.")] = False,
) -> None:
    """Send a study to a Ray cluster as a job, follow it, and exit with its status."""
    from repscope.ray_app.cluster.submission import Jobs

    job = (jobs := Jobs(address)).submit(study, out or f"~/repscope-runs/{Path(study).stem}", overrides or (), until)
    print(job, flush=True)
    raise typer.Exit(0 if detach else jobs.follow(job))


@app.command()
def status(address: JobsUrl, job: Annotated[str | None, Argument(help="Default: all of repscope's.")] = None) -> None:
    """Show the state of submitted jobs."""
    from repscope.ray_app.cluster.submission import Jobs

    print(*Jobs(address).states(job), sep="\n")


@app.command()
def logs(
    job: str, address: JobsUrl, follow: Annotated[bool, Option("--follow", help="Until it ends.")] = False
) -> None:
    """Print what a submitted job has printed."""
    from repscope.ray_app.cluster.submission import Jobs

    raise typer.Exit(Jobs(address).follow(job, wait=follow))


@app.command()
def cancel(job: str, address: JobsUrl) -> None:
    """Stop a submitted job. Submitting it again resumes it."""
    from repscope.ray_app.cluster.submission import Jobs

    print(Jobs(address).cancel(job))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def node(context: typer.Context) -> None:
    """Run a cluster's node until it is stopped. It takes the options of `ray start`, and sends no telemetry."""
    from repscope.ray_app.cluster.ray_start import start_node

    start_node(context.args)


@app.command()
def compare(
    reference: Annotated[Path, Argument(help="A table with a row per visit, an RDM, or what `import` wrote.")],
    candidates: Annotated[list[Path], Argument(help="The data to hold against it. Several are ranked.")],
    more_references: Annotated[
        list[Path] | None, Option("--reference", metavar="FILE", help="Another subject of the reference. Repeatable.")
    ] = None,
    subject: Annotated[str | None, Option(metavar="COL", help="Names each row's subject, in the reference.")] = None,
    control: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="A model that every candidate should beat. Repeatable.")
    ] = None,
    untrained: Annotated[
        list[str] | None, Option(metavar="CANDIDATE=FILE", help="A candidate before it learned. Repeatable.")
    ] = None,
    condition: Condition = "condition",
    stratum: Stratum = None,
    questions: Annotated[str, Option(help="Any of these, parted by commas.")] = "geometry,latent,decoding,prediction",
    target: Target = None,
    units: Units = None,
    layer: Layer = None,
    by_trial: Annotated[bool, Option("--by-trial", help="Pair the rows trial by trial, and ask prediction.")] = False,
    regressors: Annotated[
        str | None, Option(metavar="COLS", help="The candidates' columns, such as value,rpe. Implies --by-trial.")
    ] = None,
    reduce: Annotated[str, Option(help="PCA: a share of the variance (0.8), a count (32), none or auto.")] = "auto",
    distance: Annotated[
        str, Option(help="angular, correlation, euclidean or crossnobis; or one for each side.")
    ] = "angular",
    similarity: Annotated[
        str, Option(help="spearman, rho-a, tau-a, pearson, cka, procrustes, dsa or module:function.")
    ] = "spearman",
    null: Annotated[str, Option(help="What a relabelling moves: conditions or visits.")] = "conditions",
    procedure: Annotated[str, Option(help="default, or paper for the exact steps of Bruch et al.")] = "default",
    over_conditions: Annotated[
        bool, Option("--over-conditions", help="Let the ranking generalise to other conditions too.")
    ] = False,
    permutations: int = 10_000,
    components: Annotated[int, Option(help="The width of the common space.")] = 10,
    seed: int = 0,
    cpus: Cpus = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")] = None,
    track: Annotated[str | None, Option(metavar="DIR|URI", help="Also log to MLflow.")] = None,
    as_json: Json = False,
) -> None:
    """Say which candidate is closest to a reference, how sure that is, and whether it beats the controls."""
    from repscope.analysis.readers.options import Options
    from repscope.ray_app.cli.compare_command import Files, Output, compare_files

    by_trial = by_trial or regressors is not None
    options = {"distance": distance, "similarity": similarity, "null": null, "permutations": permutations}
    options |= {"components": components, "seed": seed, "procedure": procedure}
    options |= {"over_conditions": over_conditions, "by_trial": by_trial}
    reading = Options(condition, stratum, target, units, subject=subject, layer=layer)
    references = [reference, *(more_references or [])]
    files = Files(references, candidates, control or [], untrained or [], reading, regressors)
    print(compare_files(files, questions, reduce, options, cpus, Output(as_json, report, track)))


@app.command("import")
def import_(
    context: typer.Context,
    sources: Annotated[
        list[Path],
        Argument(
            help="NWB, MATLAB, NumPy, CSV, Excel or Parquet, a folder of them, Phy or suite2p. Several are joined."
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE.parquet")],
    condition: Condition = "condition",
    stratum: Stratum = None,
    target: Target = None,
    units: Units = None,
    layer: Layer = None,
    sheet: Annotated[str | None, Option(help="Excel: the sheet.")] = None,
    unit_column: Annotated[str | None, Option(metavar="COL", help="Long tables: names each row's unit.")] = None,
    value_column: Annotated[str | None, Option(metavar="COL", help="Long tables: holds the activity.")] = None,
    fill_zeros: Annotated[bool, Option("--fill-zeros", help="Long tables: a missing row is a count of 0.")] = False,
    subject: Annotated[
        str | None, Option(metavar="COL", help="Tables: names the animal. Default: a column named subject. Or none.")
    ] = None,
    session: Annotated[
        str | None, Option(metavar="COL", help="Tables: names the session. Default: a column named session. Or none.")
    ] = None,
    subjects: Annotated[
        str | None, Option(metavar="A,B,...", help="The animal of each source, or of each recording or RDM in one.")
    ] = None,
    variable: Annotated[str | None, Option(help="Arrays: the variable, or struct.field. Calcium: the signal.")] = None,
    axes: Annotated[str | None, Option(help="Arrays: of subject, session, condition, visit, unit, time.")] = None,
    rdm: Annotated[bool, Option("--rdm", help="The data are an RDM, square or condensed.")] = False,
    pick: Annotated[int | None, Option(help="Take only this one of several RDMs or subjects, from 1.")] = None,
    intervals: Annotated[str | None, Option(metavar="TABLE", help="NWB: the table that holds the trials.")] = None,
    trial_table: Annotated[
        str | None, Option(metavar="FILE|VARIABLE", help="Spikes, calcium: a row per trial.")
    ] = None,
    event_table: Annotated[
        str | None,
        Option(metavar="FILE|VARIABLE", help="A row per event, with trial, time and code. --align takes a code."),
    ] = None,
    trial_column: Annotated[
        str | None, Option(metavar="COL", help="Names each spike's trial. Default: trial. Or none.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="TABLE=A,B,...", help="Names a matrix's or a file's columns. Repeatable.")
    ] = None,
    file_names: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Such as '{subject}_{session}_{unit}'. Repeatable.")
    ] = None,
    time_unit: Annotated[
        str | None, Option(help="What the files' times count: s (the default), ms, us or samples.")
    ] = None,
    event_unit: Annotated[str | None, Option(help="The same for trials and events, where it differs.")] = None,
    sample_rate: Annotated[float | None, Option(metavar="HZ", help="Samples, or a plane's frames, per second.")] = None,
    frame_times: Annotated[str | None, Option(metavar="FILE", help="suite2p: the time of each frame.")] = None,
    spikes_from: Annotated[
        str | None, Option(metavar="COL", help="A trial's spike times count from this time.")
    ] = None,
    align: Annotated[list[str] | None, Option(metavar="COL", help="An event's times. Repeatable.")] = None,
    relative_to: Annotated[str | None, Option(metavar="COL", help="The events count from this time.")] = None,
    window: Annotated[
        tuple[float, float] | None, Option(metavar="START STOP", help="Spikes, calcium: seconds around an event.")
    ] = None,
    beyond_trial: Annotated[bool, Option("--beyond-trial", help="Let a window leave its trial.")] = False,
    trials: Annotated[list[str] | None, Option(metavar="COL=VALUE", help="Keep these trials. Repeatable.")] = None,
    keep_units: Annotated[list[str] | None, Option(metavar="COL=VALUE", help="Keep these units. Repeatable.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Holds the time within a trial. Default: what is named time. Or none.")
    ] = None,
    bin: Annotated[
        float | None, Option(help="Seconds with --window, else samples. Default: a table's own bins, else all in one.")
    ] = None,
    smooth: Annotated[float, Option(help="A Gaussian's standard deviation, in the units of --bin.")] = 0.0,
    bins_as: Annotated[str | None, Option(help="time (the default), features or conditions.")] = None,
) -> None:
    """Turn recordings into the Parquet that compare, measure and a study's reference take."""
    from repscope.analysis import import_recordings

    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    print(*import_recordings(**given).notes, f"Wrote {out}", sep="\n")


@app.command()
def measure(
    file: Annotated[Path, Argument(help="CSV, Parquet or .npy, with a row per state or visit.")],
    units: Units = None,
    layer: Layer = None,
    target: Annotated[list[str] | None, Option(metavar="COL", help="A number to probe for. Repeatable.")] = None,
    target_class: Annotated[list[str] | None, Option(metavar="COL", help="A class to probe for. Repeatable.")] = None,
    sequential: Annotated[bool, Option("--sequential", help="Each row is the state after the row before.")] = False,
    largest_lipschitz: Annotated[float | None, Option(help="The largest among the runs that you compare.")] = None,
    definitions: Annotated[
        str | None, Option(help="Of complexity and diversity: thesis (the default) or follow-up.")
    ] = None,
    discount: Annotated[float | None, Option(min=0, max=1, help="Default: 0.99, or a steps file's own.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0, or a steps file's own.")] = None,
    as_json: Json = False,
) -> None:
    """Give every property of a representation that the file allows, and name what the others need."""
    from repscope.ray_app.cli.measure_command import Columns, measure_file

    options = {"largest_lipschitz": largest_lipschitz, "definitions": definitions, "discount": discount, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    print(measure_file(file, Columns(units, layer, target or [], target_class or [], sequential), given, as_json))


@app.command()
def preset(name: Annotated[str | None, Argument(help="Leave it out to list the presets.")] = None) -> None:
    """Print a preset, to save and edit as a study file."""
    from repscope.ray_app.study.reading import presets

    if name is not None and name not in presets():
        raise InputError(f"{name}: no such preset. The presets are {listed(presets(), 20)}.")
    print(presets()[name].rstrip() if name else "\n".join(presets()))


@app.command()
def ui(
    folder: Annotated[str, Argument(metavar="[DIR]", help="A run's folder. Default: the latest run below here.")] = ".",
    port: Annotated[int, Option(min=1, max=65535, help="The first port to try.")] = 5000,
) -> None:
    """Browse a run's results in MLflow, on this machine only."""
    from repscope.ray_app.cli.ui import serve

    serve(folder, port)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a label must not end the command
    gc.set_threshold(100_000)  # importing makes a million objects, and none is garbage
    try:
        app()
    except InputError as error:
        print(f"repscope: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"repscope: {error}. Finished work is kept: mend this, and run the same command.", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python takes seconds to walk through them as it exits
