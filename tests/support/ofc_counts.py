"""What the import in examples/ofc writes, from a table of counts with a row per neuron and trial."""

import numpy as np
import pandas as pd

import repscope

TIMES = np.arange(-3, 11, 2) / 10


def imported(counts):
    """The table's bins are 0.1 s long from -0.3 s, and the example's are two of them."""
    sessions = []
    for name, rows in counts.sort_values(["neuron", "trial"]).groupby("session"):
        trials, neurons = rows.drop_duplicates("trial"), rows.neuron.unique()
        bins = np.stack(rows.counts)[:, : 2 * len(TIMES)].reshape(len(neurons), len(trials), len(TIMES), 2)
        labels = [f"{row.offer_a}/{row.offer_b}/{1 + (row.chosen == 'B')}" for row in trials.itertuples()]
        x = bins.sum(axis=3).transpose(1, 2, 0)
        sessions.append(
            repscope.Representations(x, labels, visit=trials.trial, units=neurons, subject=name[0], time=TIMES)
        )
    data, _ = repscope.join(sessions)
    data.units = [unit for session in sessions for unit in session.units]
    data.session = np.array([unit[:8] for unit in data.units])
    return data


def simulated_counts(sessions=6, neurons=8, rounds=12):
    """A monkey to whom one A is worth two B, with neurons that follow an offer from 0.1 s on."""
    rng, frames = np.random.default_rng(0), []
    offers = np.array([(0, 3), (1, 3), (1, 5), (2, 0), (2, 3), (2, 5), (2, 8), (3, 4), (4, 6), (4, 10)])
    for session in (f"S00000{index}a" for index in range(sessions)):
        a, b = np.vstack([rng.permutation(offers) for _ in range(rounds)]).T
        chosen = np.where(b * rng.lognormal(0, 0.25, len(a)) > 2 * a, "B", "A")
        trials = {"trial": np.arange(len(a)) + 1, "offer_a": a, "offer_b": b, "chosen": chosen}
        for neuron in range(neurons):
            rates = 1 + np.outer((a / 4, b / 10)[neuron % 2], np.arange(15) >= 4) * rng.uniform(1, 3)
            labels = {"monkey": "S", "session": session, "neuron": f"{session}{neuron}1"}
            frames.append(pd.DataFrame(labels | trials | {"counts": list(rng.poisson(rates))}))
    return pd.concat(frames)
