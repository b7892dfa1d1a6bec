"""A small seeded run of `make calibrate`. It finds only gross faults, as a rate may miss by what chance allows."""

import pytest
from scipy.stats import binom

from benchmarks.calibration import runs
from benchmarks.calibration.requirements import COVER, LEVEL, MISTAKE, POWER, RECOVERY, SHOWN
from benchmarks.calibration.situations import SITUATIONS

SLOW = ("CCA", "stratum", "target", "decoding", "Volts", "256")


@pytest.mark.parametrize("situation", SITUATIONS, ids=lambda situation: f"{situation.section[:9]} {situation.title}")
def test_situation(situation):
    count = 4 if any(word in situation.title for word in SLOW) else 14
    count = 2 if situation.section.startswith("Time and units") else count  # these have tests against known answers
    for name, mean in runs.means_of(situation, count, seed=1).items():
        low, high = bounds = situation.required[name]
        if bounds in (COVER, LEVEL, MISTAKE, POWER, RECOVERY) or (name == "prediction" and bounds != SHOWN):
            low, high = binom.ppf(0.001, count, low) / count, binom.isf(0.001, count, high) / count
        elif name.startswith("ceiling") or name.endswith("error"):
            low, high = 2 * low, 2 * high
        assert low <= mean <= high, name


def test_a_missed_requirement_is_marked():
    situation, means = SITUATIONS[0], {"geometry": 0.071, "prediction": 0.07}
    assert runs.failures(situation, means) == ["geometry"]
    assert "geometry 0.071 **FAILS**, prediction 0.070 |" in runs.table_row(situation, 500, means)
