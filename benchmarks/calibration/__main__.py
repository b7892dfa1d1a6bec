"""Print the calibration table, and exit with status 1 if a requirement fails.

Each situation's result is kept under runs/calibration until the code changes, so a stopped run goes on where it was.
"""

import argparse
import hashlib
import json
import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.calibration.requirements import Results, Situation
from benchmarks.calibration.runs import failures, means_of, table_row
from benchmarks.calibration.situations import SITUATIONS
from repscope import analysis


def code_version() -> str:
    files = [
        file
        for folder in (Path(analysis.__file__).parent, Path(__file__).parent)
        for file in sorted(folder.rglob("*.py"))
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def kept_or_run(situation: Situation, seed: int, folder: Path, version: str) -> Results:
    key = json.dumps([version, situation.section, situation.title, situation.runs, seed])
    file = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".draft")
        with threadpool_limits(1):
            draft.write_text(json.dumps(means_of(situation, situation.runs, seed)))
        draft.replace(file)
    return json.loads(file.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--only", default="", help="run the situations whose section or title holds this text")
    parser.add_argument("--runs", type=int, help="in place of each situation's own number")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="how many situations run at once; by default one per core")
    parser.add_argument("--folder", type=Path, default=Path("runs/calibration"))
    options, version, failed = parser.parse_args(), code_version(), 0
    chosen = [
        situation
        for situation in SITUATIONS
        if options.only.lower() in f"{situation.section} {situation.title}".lower()
    ]
    if not chosen:
        parser.error(f"no situation matches {options.only!r}")
    print("| situation | runs | mean result | required |\n|---|---|---|---|")
    chosen = [replace(situation, runs=options.runs or situation.runs) for situation in chosen]
    results = Parallel(options.jobs, return_as="generator", batch_size=1)(
        delayed(kept_or_run)(situation, options.seed, options.folder, version) for situation in chosen
    )
    for section, rows in groupby(zip(chosen, results, strict=True), lambda row: row[0].section):
        print(f"| **{section}** | | | |")
        for situation, means in rows:
            print(table_row(situation, situation.runs, means), flush=True)
            failed += len(failures(situation, means))
    print(f"{failed} requirements fail.", file=sys.stderr)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
