"""Bin one monkey's offers, and write what the study reads into prepared/.

python prepare.py G.parquet
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from task import OFFER, condition_of

import repscope

OFFERS = ["offer_a", "offer_b"]


def trials_of(session):
    """A row for each of the session's visits, whose conditions the import wrote as offer_a/offer_b/chosen."""
    trials = pd.DataFrame([label.split("/") for label in session.condition], columns=[*OFFERS, "choice"]).astype(int)
    shares = trials[OFFERS] / trials[OFFERS].max()  # the neurons adapt to a session's range
    return trials.assign(
        subject=session.subject[0],
        session=session.units[0][:8],
        trial=(session.visit if session.trial is None else session.trial[:, 0]).astype(int),
        choice=trials.choice.map({1: "A", 2: "B"}),
        condition=[condition_of(row) for row in shares.to_numpy()],
        neurons=len(session.units),
    )


def with_values(trials):
    """In drops of B, by the monkey's own choices."""
    with np.errstate(divide="ignore"):
        log_ratio = np.log(trials.offer_b / trials.offer_a)
    fit = repscope.fit_choices(log_ratio, trials.choice == "B", session=trials.session)
    worth, low, high = np.exp([fit.indifference, fit.low, fit.high])
    print(f"One A is worth {worth:.2f} B (95%: {low:.2f} to {high:.2f}).")
    value_a, value_b = worth * trials.offer_a, trials.offer_b
    chosen = value_a.where(trials.choice == "A", value_b)
    correct = chosen == np.maximum(value_a, value_b)
    return trials.assign(log_ratio=log_ratio, value_a=value_a, value_b=value_b, chosen_value=chosen, correct=correct)


def common_conditions(trials):
    """Those that at least half of the neurons met."""
    met = trials.drop_duplicates(["session", "condition"]).groupby("condition").neurons.sum()
    return met.index[met >= trials.drop_duplicates("session").neurons.sum() / 2]


def binned(session, trials, conditions):
    kept = trials.condition.isin(conditions).to_numpy()
    labels = {"visit": trials.trial[kept], "units": session.units, "subject": session.subject, "time": session.time}
    return repscope.Representations(session.x[kept], trials.condition[kept], name=trials.session[0], **labels)


def plain_models(trials, times):
    """Each is silent until the agents see the offer, and then holds the mean of its variables in the condition."""
    trials = trials.assign(chose_a=trials.choice == "A", chose_b=trials.choice == "B")
    variables = {"offers": ["value_a", "value_b"], "chosen-value": ["chosen_value"], "choice": ["chose_a", "chose_b"]}
    means = {name: trials.groupby("condition")[columns].mean() for name, columns in variables.items()}
    is_shown = (np.arange(len(times)) >= OFFER)[:, None]
    return {
        name: repscope.Representations(table.to_numpy()[:, None] * is_shown, table.index, time=times)
        for name, table in means.items()
    }


def prepare(imported, folder):
    data = repscope.load(imported)
    data.time = (data.time + 0.1).round(1)  # from the start of each bin to its middle
    sessions = [data.take_units(units) for units in data.session_units()]
    tables = list(map(trials_of, sessions))
    trials = with_values(pd.concat(tables).sort_values(["session", "trial"], ignore_index=True))
    conditions = common_conditions(trials)
    neurons, _ = repscope.join([binned(*pair, conditions) for pair in zip(sessions, tables, strict=True)])
    neurons.units = [unit.partition("/")[2] for unit in neurons.units]

    folder.mkdir(exist_ok=True)
    repscope.save(neurons, folder / "neurons.parquet")
    for name, model in plain_models(trials[trials.condition.isin(conditions)], data.time).items():
        repscope.save(model, folder / f"{name}.parquet")
    columns = ["subject", "session", "trial", *OFFERS, "log_ratio", "choice", "correct"]
    trials[columns].to_parquet(folder / "trials.parquet")
    print(f"{len(neurons.units)} neurons, {len(sessions)} sessions, {len(trials):,} trials.")
    print(f"Conditions: {', '.join(conditions)}.")


if __name__ == "__main__":
    prepare(sys.argv[1], Path(__file__).with_name("prepared"))
