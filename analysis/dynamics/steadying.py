"""Even out slow drift, so that a session's trials can be taken as independent.

Where conditions are run in balanced rounds, drift cancels in their means but still spreads their trials. Too much
noise is then taken from the means, and a held-out trial leaves its own condition's mean on the far side of it. So each
unit's slow waves over the trials are scaled to the size of its fast ones.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.fft import dct, idct

from repscope.analysis.dynamics.populations import Cohort, Population, Session
from repscope.errors import listed

_TRIALS_PER_WAVE = 10  # so the fastest of the slow waves has a period of 20 trials
_NARROWEST_BAND = 4  # waves
_CLEAR = 3.5  # standard errors
_LARGEST_GAIN = 2


def steadied(cohort: Cohort, blind: bool = False) -> Cohort:
    """Individuals in which no drift is shown stay as they are.

    The filter spares what the conditions' means hold, which favours the true labels a little. For data that will meet
    shuffled labels it must be `blind` to them.
    """
    populations = [_steadied(population, blind) for population in cohort.populations]
    names = [new.name for new, old in zip(populations, cohort.populations, strict=True) if new is not old]
    notes = [f"Activity drifts over the trials in {listed(names)}. Its slow changes were evened out."] * bool(names)
    return replace(cohort, populations=populations, notes=cohort.notes + notes)


def _steadied(population: Population, blind: bool) -> Population:
    spectra = [_Waves.of(session) for session in population.sessions]
    excess, variance = sum((waves.excess() for waves in spectra if waves), np.zeros(2))
    if excess <= _CLEAR * np.sqrt(variance):
        return population
    pairs = zip(population.sessions, spectra, strict=True)
    return replace(population, sessions=[waves.evened(blind) if waves else session for session, waves in pairs])


class _Waves:
    """A session in cosines over its trials, slowest first. The first is the constant."""

    def __init__(self, session: Session) -> None:
        self.session, self.order = session, np.argsort(session.places, kind="stable")
        self.slow = len(session.x) // _TRIALS_PER_WAVE
        members = np.unique(session.conditions)[:, None] == session.conditions[self.order]
        self.means = dct(members / np.sqrt(members.sum(axis=1, keepdims=True)), norm="ortho")[:, 1:]
        self.contrasts = len(members) - 1
        self.in_means = (self.means**2).sum(axis=0)  # the share of each wave that the conditions' means hold

    @classmethod
    def of(cls, session: Session) -> _Waves | None:
        """None where the trials are too few, or conditions come in blocks, so that a slow change may be signal."""
        trials, conditions = len(session.x), len(np.unique(session.conditions))
        if trials < _NARROWEST_BAND * _TRIALS_PER_WAVE or trials < 2 * conditions:
            return None
        waves = cls(session)
        return None if waves._has_blocks() else waves

    def _has_blocks(self) -> bool:
        """Whether some contrast of the conditions is slower, or lasts longer from trial to trial, than by chance.

        The bounds are the edges of random matrices' spectra, with a margin.
        """
        trials = len(self.order)
        slow, contrasts, margin = self.slow / trials, self.contrasts / trials, 1 / np.sqrt(trials)
        slowest = np.linalg.norm(self.means[:, : self.slow], 2)
        lasting = np.linalg.eigvalsh(self.means * np.cos(np.pi * np.arange(1, trials) / trials) @ self.means.T)[-1]
        edge = np.sqrt(slow * (1 - contrasts)) + np.sqrt(contrasts * (1 - slow))
        return slowest > edge + 1.5 * margin or lasting > np.sqrt(2 * contrasts) + 0.5 * margin

    def _waves(self) -> np.ndarray:
        return dct((self.session.x - self.session.x[0])[self.order], axis=0, norm="ortho")

    def _powers(self, waves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the conditions' means and of the trials about them, each (waves, units)."""
        fitted = np.tensordot(self.means.T, np.tensordot(self.means, waves, 1), 1)
        return (fitted**2).sum(axis=1), ((waves - fitted) ** 2).sum(axis=1)

    def excess(self) -> np.ndarray:
        """How much stronger the slow waves of the noise are than the fast ones, and that gap's variance by chance."""
        of_means, of_noise = self._powers(self._waves()[1:])
        totals = of_noise.sum(axis=0)
        is_noisy = totals > 1e-12 * of_means.sum(axis=0)
        powers = (of_noise[:, is_noisy] / totals[is_noisy]).sum(axis=1) / np.maximum(1 - self.in_means, 0.1)
        slow, fast = np.split(powers * len(powers), [self.slow])
        return np.array([slow.mean() - fast.mean(), fast.var() * (1 / len(slow) + 1 / len(fast))])

    def evened(self, blind: bool) -> Session:
        """A trial's mean over time and the rest of its course may drift apart, so each has its own filter."""
        waves = self._waves()
        level = waves[1:].mean(axis=1, keepdims=True)
        waves[1:] = self._filtered(level, blind) + self._filtered(waves[1:] - level, blind)
        x = np.empty_like(self.session.x)
        x[self.order] = idct(waves, axis=0, norm="ortho") + self.session.x[0]
        return replace(self.session, x=x)

    def _filtered(self, waves: np.ndarray, blind: bool) -> np.ndarray:
        if blind:
            of_noise, in_means = (waves**2).sum(axis=1), np.zeros(len(waves))
            of_means = np.zeros_like(of_noise)
        else:
            (of_means, of_noise), in_means = self._powers(waves), self.in_means
        freedom = 1 - in_means
        floor = of_noise[self.slow :].sum(axis=0) / freedom[self.slow :].sum()
        octaves = [self.slow >> halvings for halvings in range(int(np.log2(self.slow / _NARROWEST_BAND)), -1, -1)]
        gains = np.ones_like(of_noise)
        for band in (slice(*edges) for edges in pairwise([0, *octaves])):
            # The signal's own part in a band is counted, or a strong signal would be filtered along with a faint drift.
            signal = of_means[band].sum(axis=0)
            wanted, found = signal + floor * freedom[band].sum(), signal + of_noise[band].sum(axis=0)
            gains[band] = np.sqrt(np.divide(wanted, found, out=np.ones_like(found), where=found > 0))
        gains = np.minimum(gains, _LARGEST_GAIN)
        kept = 1 - in_means @ (1 - gains) / max(self.contrasts, 1)  # of a difference between conditions
        return waves * (gains / kept)[:, None]
