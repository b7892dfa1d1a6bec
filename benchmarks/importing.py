"""`python -m benchmarks.importing [NAME...]`: the CPU time and peak memory of `repscope import`, on 10 million rows."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

ROWS, UNITS, TRIALS, SPACING = 10_000_000, 250, 1_000, 3.0
BINS = "--window 0 1 --bin 0.05"
BESIDE = f"--trial-table trials.csv --align cue {BINS}"
CASES = {
    "within-trials.csv": BINS,
    "within-trials.parquet": BINS,
    "session-clock.csv": BESIDE,
    "phy": BESIDE,
    "long-counts.csv": "",
}


def write_csv(path: Path, columns: dict[str, np.ndarray | pa.Array]) -> None:
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def write_case(path: Path, rows: int) -> None:
    """The spikes are in no order, which is the slowest case."""
    generator, sides = np.random.default_rng(0), pa.array(["left", "right"] * (TRIALS // 2))
    unit, trial = generator.integers(UNITS, size=rows), generator.integers(TRIALS, size=rows)
    times = generator.uniform(0, 1, rows).round(5)
    write_csv(path.with_name("trials.csv"), {"cue": SPACING * np.arange(TRIALS), "condition": sides})
    if path.stem == "within-trials":
        columns = {"unit": unit, "trial": trial, "spike_time": times, "condition": sides.take(trial)}
        write_csv(path, columns) if path.suffix == ".csv" else pq.write_table(pa.table(columns), path)
    elif path.stem == "session-clock":
        write_csv(path, {"unit": unit, "spike_time": (SPACING * (trial + times)).round(5)})
    elif path.stem == "phy":
        path.mkdir()
        np.save(path / "spike_times", (30_000 * SPACING * (trial + times)).astype(np.uint64))
        np.save(path / "spike_clusters", unit.astype(np.int32))
        (path / "params.py").write_text("sample_rate = 30000.\n")
    else:
        trial, unit, step = np.unravel_index(np.arange(rows), (TRIALS, UNITS, ROWS // TRIALS // UNITS))
        columns = {"condition": sides.take(trial), "trial": trial, "unit": unit, "time": step}
        write_csv(path, columns | {"count": generator.poisson(2, rows)})


def cost(name: str, rows: int) -> tuple[float, float, float]:
    """The source's size in MB, and the command's CPU seconds and peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        # A child starts with its parent's peak of memory, so this process must never hold the data.
        writer = multiprocessing.Process(target=write_case, args=(path, rows))
        writer.start()
        writer.join()
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        command = [Path(sys.executable).with_name("repscope"), "import", name, "--out", "out.parquet"]
        child = subprocess.Popen([*command, *CASES[name].split()], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"The import of {name} failed.")
        return size / 1e6, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    idle = cost("long-counts.csv", 20_000)[2]
    print(f"A tiny import peaks at {idle:.0f} MB.\n")
    print("| source | size, MB | CPU, s | peak, MB | peak / size | above a tiny import / size |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or CASES:
        size, seconds, peak = cost(name, ROWS)
        ratios = f"{peak / size:.1f} | {(peak - idle) / size:.1f}"
        print(f"| {name} | {size:.0f} | {seconds:.1f} | {peak:.0f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
