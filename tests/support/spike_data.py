"""A small recording in whole milliseconds, and its counts by a plain loop, which no rounding can touch."""

import numpy as np
import pandas as pd

TRIALS, UNITS, SILENT_UNIT, SILENT_TRIAL = 12, 4, 2, 5
SIDES = ["left", "right", "right"] * 4
STARTS = [10_100 + 3_700 * trial for trial in range(TRIALS)]
CUES = [400 + 100 * (trial % 3) for trial in range(TRIALS)]  # from the trial's start
BINS = {"window": (-0.2, 0.8), "bin": 0.1, "condition": "side"}


def _spikes():
    """Rows of unit, trial and time in the trial, in no order. Each bin's edge has a spike, as has the ms before."""
    rng = np.random.default_rng(0)
    rows = [(0, trial, time) for trial in range(TRIALS) for time in range(0, 1600, 100)]
    rows += [(1, trial, time - 1) for _, trial, time in rows if time]
    rows += [(3, int(rng.integers(TRIALS)), int(rng.integers(1600))) for _ in range(60)]
    return [rows[place] for place in rng.permutation(len(rows)) if rows[place][1] != SILENT_TRIAL]


SPIKES = _spikes()


def plain_counts(units=range(UNITS), trials=range(TRIALS)):
    """As nested lists of (trials, bins, units), in `BINS` around the cue."""
    counts = [[[0 for _ in units] for _ in range(10)] for _ in trials]
    for unit, trial, time in SPIKES:
        for step in range(10):
            start = CUES[trial] - 200 + 100 * step
            if unit in units and trial in trials and start <= time < start + 100:
                counts[list(trials).index(trial)][step][list(units).index(unit)] += 1
    return counts


def spike_frame(zeros=STARTS, per_second=1):
    """With each trial's start at `zeros`, in ms. The silent unit has a row without a time."""
    rows = [(unit, trial + 1, (zeros[trial] + time) * per_second / 1000) for unit, trial, time in SPIKES]
    return pd.DataFrame([*rows, (SILENT_UNIT, 1, np.nan)], columns=["unit", "trial", "spike_time"])


def trial_frame(zeros=STARTS, per_second=1):
    cues = np.add(zeros, CUES) * per_second / 1000
    return pd.DataFrame({"trial": np.arange(TRIALS) + 1, "side": SIDES, "cue": cues})


def labelled_frame():
    """Timed from the cue, with the labels in each row. The silent trial has a row without a time too."""
    frame = spike_frame([-cue for cue in CUES])
    frame.loc[len(frame)] = 0, SILENT_TRIAL + 1, np.nan
    frame = frame.astype({"unit": int, "trial": int})
    return frame.assign(side=np.array(SIDES)[frame.trial - 1])
