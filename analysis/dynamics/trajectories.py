"""Each condition's path through a population's leading principal components."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from repscope.analysis.dynamics.estimates import check_count, grid
from repscope.analysis.dynamics.populations import Cohort, Individuals, Population, cohort_of
from repscope.analysis.dynamics.signal import means_and_errors, noiseless_notes, present, whole_block, with_signal
from repscope.analysis.dynamics.steadying import steadied
from repscope.analysis.reduction import centred, principal_scores
from repscope.seeding import stream

_FEWEST_TRIALS = 4  # two on each side


@dataclass(frozen=True)
class Trajectories:
    """Each individual has axes of its own, and their signs mean nothing.

    `table` has the `score` of each condition and time on each component, with a 95% interval over trials. `components`
    has each one's `share` of the variance without noise, and `weights` each unit's part in it.
    """

    table: pd.DataFrame
    components: pd.DataFrame
    weights: pd.DataFrame
    notes: list[str]


def trajectories(data: Individuals, *, components: int = 3, seed: int = 0) -> Trajectories:
    """Half of the trials choose the axes, and the other half are shown, so that noise cannot part the conditions."""
    check_count("components", components)
    cohort = steadied(cohort_of(data)).each(
        lambda population: with_signal(whole_block(population, _FEWEST_TRIALS), _FEWEST_TRIALS, seed)
    )
    found = [_of_population(cohort, population, components, seed) for population in cohort.populations]
    table, shares, weights = (pd.concat(frames, ignore_index=True) for frames in zip(*found, strict=True))
    return Trajectories(table, shares, weights, cohort.notes + noiseless_notes(cohort.populations))


def _of_population(
    cohort: Cohort, population: Population, count: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    conditions, generator = present(population), stream(seed, "trajectories")
    fitted = shown = population.sessions
    if population.has_repeats:
        shown, fitted = (half.sessions for half in population.split(generator))
    training = centred(_points([means_and_errors(session, conditions)[0] for session in fitted]))
    axes = training.T @ principal_scores(training, count)[:, :count]
    axes /= np.linalg.norm(axes, axis=0)

    moments = [means_and_errors(session, conditions) for session in shown]
    points = centred(_points([means for means, _, _ in moments]))
    scores = (points @ axes).reshape(len(conditions), len(cohort.times), -1)
    variances, inverse_freedom = np.zeros((2, *scores.shape))
    noise, all_noise = np.zeros(axes.shape[1]), 0.0
    for (_, errors, members), rows in zip(moments, np.split(axes, population.widths().cumsum()[:-1]), strict=True):
        variance = np.tensordot(members, (errors @ rows) ** 2, 1)
        variances += variance
        inverse_freedom += variance**2 / np.maximum(members.sum(axis=1) - 1, 1)[:, None, None]
        noise += _noise_about_mean(errors @ rows, len(conditions))
        all_noise += _noise_about_mean(errors, len(conditions)).sum()
    freedom = np.divide(
        variances**2, inverse_freedom, out=np.ones_like(variances), where=inverse_freedom > 0
    )  # Welch's
    reach = stdtrit(freedom, 0.975) * np.sqrt(variances) if population.has_repeats else np.nan
    shares = ((scores**2).sum(axis=(0, 1)) - noise) / ((points**2).sum() - all_noise)

    name, numbers = [population.name], np.arange(1, axes.shape[1] + 1)
    labels = [cohort.conditions[code] for code in conditions]
    table = grid(individual=name, condition=labels, time=cohort.times, component=numbers)
    units = [unit for session in population.sessions for unit in session.units]
    return (
        table.assign(score=scores.ravel(), low=(scores - reach).ravel(), high=(scores + reach).ravel()),
        grid(individual=name, component=numbers).assign(share=shares, units=len(units)),
        grid(individual=name, unit=units, component=numbers).assign(weight=axes.ravel()),
    )


def _points(means: list[np.ndarray]) -> np.ndarray:
    """(conditions times steps, units), from each session's means."""
    joined = np.concatenate(means, axis=-1)
    return joined.reshape(-1, joined.shape[-1])


def _noise_about_mean(errors: np.ndarray, conditions: int) -> np.ndarray:
    """What the errors (trials, times, axes) add to the sum of squares along each axis, once it is centred."""
    return (errors**2).sum(axis=(0, 1)) - (errors.sum(axis=1) ** 2).sum(axis=0) / (conditions * errors.shape[1])
