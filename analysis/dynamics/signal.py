"""Distances between a population's true condition means: what noise adds to them is measured, and taken out.

The noise comes from each condition's own trials, so it may differ between conditions and be smooth in time. Where
sessions lack conditions, each distance is the mean over the units that have both of its ends.
"""

from dataclasses import dataclass, replace

import numpy as np

from repscope.analysis.alignment import Unanswerable
from repscope.analysis.dynamics.populations import Population, Session
from repscope.analysis.dynamics.resampling import trial_errors
from repscope.analysis.means import centred_products
from repscope.errors import listed
from repscope.seeding import stream

MOST_POINTS = 2_000  # conditions times steps
_LEAST_OVERLAP = 0.1  # of the units, for every two conditions
_CLEAR = 2  # standard errors, which halves overstate where there is no signal


def well_covered(population: Population) -> np.ndarray:
    """The conditions left when the rarest are dropped, until enough units have every two."""
    recorded, widths = population.counts() > 0, population.widths()
    overlap = (recorded.T * widths) @ recorded / widths.sum()
    kept = np.flatnonzero(overlap.diagonal())
    while len(kept) > 1 and (scarce := overlap[np.ix_(kept, kept)] < _LEAST_OVERLAP).any():
        kept = np.delete(kept, np.lexsort((overlap.diagonal()[kept], -scarce.sum(axis=1)))[0])
    return kept


def whole_block(population: Population, fewest: int) -> Population:
    """The commonest conditions, and the sessions that have them all, that leave the most distances and units."""
    population = population.with_repeats(fewest) if population.has_repeats else population
    recorded, widths = population.counts() > 0, population.widths()
    order = np.argsort(-widths @ recorded, kind="stable")
    has_all = np.logical_and.accumulate(recorded[:, order], axis=1)
    last = int((widths @ has_all * np.arange(1, len(order) + 1) ** 2).argmax())
    sessions = [session for session, kept in zip(population.sessions, has_all[:, last], strict=True) if kept]
    if last == 0 and sessions[0].x.shape[1] == 1:
        raise Unanswerable(f"It needs two conditions or two times, and {population.name} has one.")
    return replace(population, sessions=sessions).in_conditions(order[: last + 1])


def present(population: Population) -> np.ndarray:
    return np.flatnonzero(population.counts().any(axis=0))


def means_and_errors(session: Session, conditions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means (conditions, times, units), each trial's error, and the matrix that sums trials by condition.

    The products of the errors, so summed, are the covariances of the means.
    """
    members = (conditions[:, None] == session.conditions).astype(np.float64)
    counts, places = members.sum(axis=1), members.argmax(axis=0)
    means = np.tensordot(members / np.maximum(counts, 1)[:, None], session.x, 1)
    errors = session.x - means[places]
    errors /= np.sqrt(np.maximum(counts * (counts - 1), 1))[places, None, None]
    return means, errors, members


@dataclass(frozen=True)
class Signal:
    means: np.ndarray  # (conditions, times, units), about each unit's own mean, and 0 where it was not recorded
    recorded: np.ndarray  # (conditions, units)
    noise: np.ndarray  # the variance of each mean
    steady_noise: np.ndarray  # (conditions, units): that of its average over time
    noise_products: np.ndarray  # (conditions, times, times), summed over the units

    @classmethod
    def of(cls, population: Population) -> Signal:
        conditions, parts, products = present(population), [], []
        for session in population.sessions:
            means, errors, members = means_and_errors(session, conditions)
            recorded = members.any(axis=1)
            means[recorded] -= means[recorded].mean(axis=(0, 1))
            flags = np.repeat(recorded[:, None], len(session.units), axis=1).astype(np.float64)
            parts.append((means, flags, np.tensordot(members, errors**2, 1), members @ errors.mean(axis=1) ** 2))
            products.append(np.tensordot(members, errors @ errors.mT, 1))
        means, flags, noise, steady = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return cls(means, flags, noise, steady, np.sum(products, axis=0))

    def variances(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The variance over time that all conditions share, and the inner products of what sets them apart.

        The first products are of their averages over time, and the second of the rest.
        """
        steady, steps = self.means.mean(axis=1), self.means.shape[1]
        changing = self.means - steady[:, None]
        of_steady = self._products(steady**2 - self.steady_noise, steady @ steady.T)
        lengths = (changing**2 - self.noise).mean(axis=1) + self.steady_noise
        of_changing = self._products(lengths, np.tensordot(changing, changing, ([1, 2], [1, 2])) / steps)
        over_time = (lengths.sum(axis=1) / self.recorded.sum(axis=1)).mean()
        return float(over_time - of_changing.trace() / len(steady)), of_steady, of_changing

    def total(self) -> float:
        of_time, steady, changing = self.variances()
        return of_time + float((steady + changing).trace()) / len(steady)

    def _products(self, lengths: np.ndarray, products: np.ndarray) -> np.ndarray:
        shared = lengths @ self.recorded.T
        squares = (shared + shared.T - 2 * products) / (self.recorded @ self.recorded.T)
        np.fill_diagonal(squares, 0)
        return centred_products(squares)

    def products(self) -> np.ndarray:
        """The inner products of every condition at every time, about their mean. A condition's steps are adjacent."""
        conditions, steps, units = self.means.shape
        if conditions * steps > MOST_POINTS:
            raise Unanswerable(
                f"{conditions:,} conditions at {steps:,} times are past the limit of {MOST_POINTS:,} in all. Use wider "
                "time bins, or fewer conditions."
            )
        flat = self.means.reshape(-1, units)
        products = (flat @ flat.T).reshape(conditions, steps, conditions, steps)
        products[range(conditions), :, range(conditions)] -= self.noise_products
        lengths = ((self.means**2 - self.noise) @ self.recorded.T)[..., None]
        squares = lengths + lengths.transpose(2, 3, 0, 1) - 2 * products
        squares /= (self.recorded @ self.recorded.T)[:, None, :, None]
        return centred_products(squares.reshape(len(flat), -1))


def with_signal(population: Population, fewest: int, seed: int) -> Population:
    """On the conditions that allow an estimate. A ratio to a signal that may be 0 would mean nothing, so that raises.

    Single visits to every condition are taken to be free of noise.
    """
    population = population.with_repeats(fewest) if population.has_repeats else population
    population = population.in_conditions(well_covered(population))
    signal = Signal.of(population)
    errors = trial_errors(population, lambda half: np.array(Signal.of(half).total()), 2, stream(seed, "signal"))
    # Where trials are too few to halve, the signal must be as large as the noise.
    doubt = signal.noise.mean() if errors is None else _CLEAR * errors.std()
    rounding = 1e-20 * max(np.abs(session.x).max() for session in population.sessions) ** 2
    if signal.total() <= doubt + rounding:
        raise Unanswerable(f"The means of {population.name} are not shown to vary beyond their noise.")
    return population


def noiseless_notes(populations: list[Population]) -> list[str]:
    names = [population.name for population in populations if not population.has_repeats]
    return [f"With one visit to each condition, noise cannot be told from signal in {listed(names)}."] * bool(names)
