"""Hold candidates against each other and against their controls, on one reference."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from repscope.analysis import geometry, ranking_words
from repscope.analysis.alignment import Aligned, NothingShared, Unsupported
from repscope.analysis.answers import ALPHA, Answer, decide, passes
from repscope.analysis.ceilings import ceiling_of
from repscope.analysis.controls import control_codes
from repscope.analysis.distances import NoGeometry, from_products
from repscope.analysis.drift import Belief
from repscope.analysis.lineup import line_up, pairs_by_trial, unnamed_recordings
from repscope.analysis.patterns import geometry_of
from repscope.analysis.reduction import Reduce, reduced
from repscope.analysis.representations import Data
from repscope.analysis.scoreboard import Model, Scoreboard, Scores
from repscope.analysis.scrambling import scrambling_test
from repscope.analysis.settings import Settings
from repscope.analysis.standings import Key, Ranking, Row, fill_gaps, paired_test, unscored, untested, worded
from repscope.analysis.subjects import Subject, subjects_in, tested
from repscope.analysis.time_courses import Courses

_CONTROL_DRAWS, _CONTROL_UNITS = 20, 32
_YES = "Yes: the candidate is closer than with its conditions relabelled."
_NO = "No evidence that the candidate is closer than with its conditions relabelled."
_SCRAMBLED_YES = "Yes: the candidate is closer than other codes as smooth in time as it is."
_SCRAMBLED_NO = "No evidence that the candidate is closer than other codes as smooth in time as it is."


class Contest:
    """Models scored on the conditions that the candidates share. A rival that lacks some is met in a contest apart."""

    def __init__(
        self,
        subjects: list[Data],
        candidates: dict[Key, list[Data]],
        rivals: dict[Key, list[Data]],
        reduce: Reduce,
        settings: Settings,
    ) -> None:
        self.references, self.data, self.reduce, self.settings = subjects, candidates | rivals, reduce, settings
        self.names = [name for _, name in candidates]
        if pairs_by_trial([*subjects, *(data for seeds in self.data.values() for data in seeds)], settings.by_trial):
            raise Unsupported(
                "The ranking compares conditions, and these rows pair trial by trial. Read the prediction."
            )
        entered, aligned = self._entered(candidates, rivals)
        self.aligned = aligned = reduced(aligned, reduce)
        scored, notes = subjects_in(aligned, settings)
        self.notes = [*aligned.notes, *notes]
        self.board = Scoreboard(scored, Courses(aligned.conditions, aligned.strata), settings)
        sets = iter(aligned.sets[aligned.parts :])
        models = {key: self._model(key, [next(sets) for _ in seeds]) for key, seeds in entered.items()}
        self.models = {key: model for key, model in models.items() if model.seeds}
        if 1 < len(set(aligned.strata)) < len(aligned.strata):
            for name in self._alive():
                averaged = replace(self.models["candidate", name], strata_only=True)
                if np.isfinite(self.board.table(averaged)).all():  # not so where its strata all have one mean
                    self.models["stratum_only", name] = averaged
        if not self._alive():
            raise Unsupported(" ".join(["No candidate has a score.", *self.notes[len(aligned.notes) + len(notes) :]]))
        self.scores = dict(zip(self.models, self.board.scores(list(self.models.values())), strict=True))
        self.absent = [key for key in rivals if key not in entered]

    def _lined_up(self, models: dict[Key, list[Data]]) -> Aligned:
        return line_up(self.references, [data for seeds in models.values() for data in seeds])

    def _entered(
        self, candidates: dict[Key, list[Data]], rivals: dict[Key, list[Data]]
    ) -> tuple[dict[Key, list[Data]], Aligned]:
        """The candidates, with the rivals that cost them no condition."""
        aligned = self._lined_up(candidates)

        def joined_by(keys: list[Key]) -> Aligned | None:
            with suppress(NothingShared):
                together = self._lined_up(candidates | {key: rivals[key] for key in keys})
                return together if together.conditions == aligned.conditions else None
            return None

        if everyone := joined_by(list(rivals)) if rivals else aligned:
            return candidates | rivals, everyone
        keys = [key for key in rivals if joined_by([key])]
        return candidates | {key: rivals[key] for key in keys}, joined_by(keys) or aligned

    def _model(self, key: Key, sets: list[Data]) -> Model:
        """Of the seeds that have a score. An agent whose units have all died has none."""
        seeds = []
        for data in sets:
            try:
                seeds.append(geometry_of(data, self.aligned, self.settings))
            except (Unsupported, NoGeometry) as reason:
                self.notes.append(f"Left out of the ranking. {reason}")
        model = Model(seeds, "/".join(key))
        defined = np.isfinite(self.board.table(model)).all(axis=0) if seeds else np.zeros(0, bool)
        for seed in (seed for seed, has_score in zip(seeds, defined, strict=True) if not has_score):
            self.notes.append(f"Left out of the ranking. The RDM of {seed.name}, or the reference's, is constant.")
        return replace(model, seeds=[seed for seed, has_score in zip(seeds, defined, strict=True) if has_score])

    def _alive(self) -> list[str]:
        return [name for name in self.names if ("candidate", name) in self.models]

    def ranking(self) -> Ranking:
        subjects, sign = self.board.subjects, self.settings.kind().sign
        rows = sorted(map(self._row, self._alive()), key=lambda row: -sign * row["score"])
        self._test_against_controls(rows)
        beats_all = self._test_gaps(rows)
        ceiling, left_out = ceiling_of(subjects, self.settings), [n for n in self.names if n not in self._alive()]
        controls = {name: self.board.estimate(one) for (role, name), one in self.scores.items() if role == "control"}
        leads = beats_all and self._beats_chance(rows[0])
        first_apart = self._first_with_recordings_apart() if leads and len(rows) > 1 else None
        ranking: Ranking = {
            "skipped": None,
            "measure": self.settings.measure(subjects[0].distances).title,
            "larger_is_closer": sign > 0,
            "conditions": len(self.aligned.conditions),
            "winner": rows[0]["name"] if leads and first_apart in (None, rows[0]["name"]) else None,
            "first_apart": first_apart,
            "ceiling": ceiling.value,
            "ceiling_band": ceiling.band,
            "subjects": [
                {"name": subject.name, "conditions": len(subject.present), "ceiling": value}
                for subject, value in zip(subjects, ceiling.by_subject, strict=True)
            ],
            "over": list(dict.fromkeys(source for row in rows for source in row["over"])),
            "controls": self._codes_that_know_nothing() | {name: one.value for name, one in controls.items()},
            "control_intervals": {name: self.settings.within_range(one.interval) for name, one in controls.items()},
            "left_out": left_out,
            "candidates": rows + [unscored(name) for name in left_out],
            "notes": list(dict.fromkeys(self.notes + self.board.courses.notes())),
        }
        return worded(ranking)

    def _row(self, name: str) -> Row:
        model, scores, subjects = self.models["candidate", name], self.scores["candidate", name], self.board.subjects
        estimate = self.board.estimate(scores)
        within = [
            subject.within_strata(self.board.rdms(model, subject), self.settings)
            for subject in subjects
            if np.ptp(subject.strata)
        ]
        return unscored(name) | {
            "score": estimate.value,
            "interval": self.settings.within_range(estimate.interval),
            "over": estimate.over,
            "seeds": len(model.seeds),
            "scores": scores.table.mean(axis=0),
            "by_subject": {subject.name: row.mean() for subject, row in zip(subjects, scores.table, strict=True)},
            "within_strata": np.mean(within) if within else None,
        }

    def _test_against_controls(self, rows: list[Row]) -> None:
        models = [self.models["candidate", row["name"]].seeds for row in rows]
        answers = geometry.relabelling_answers(self.board.subjects, models, self.aligned, self.settings, _YES, _NO)
        for row, answer in zip(rows, answers, strict=True):
            row["against"]["relabelled"] = _chance_test(answer, self.settings.kind().sign)
            if self._has_too_few_courses(len(rows)):
                row["against"]["scrambled"] = _chance_test(self._scrambled(row["name"]), self.settings.kind().sign)
            for role, name in dict.fromkeys([*self.scores, *self.absent]):
                if role == "control" or (role != "candidate" and name == row["name"]):
                    row["against"][name if role == "control" else role] = self._paired_test(row["name"], (role, name))
            row["untrained"] = row["against"].get("untrained", {}).get("score")
        for control in dict.fromkeys(control for row in rows for control in row["against"]):
            decide([row["against"][control] for row in rows if control in row["against"]])
        for row in rows:
            # Any code may beat the other controls by luck, so a yes needs a test against chance.
            fails = any(test["verdict"] is False for test in row["against"].values())
            row["beats_controls"] = False if fails else ranking_words.against_chance(row)["verdict"]

    def _has_too_few_courses(self, candidates: int) -> bool:
        """For the best relabelling to pass, in a family of this size."""
        courses = self.board.courses
        orders = math.prod(map(math.factorial, np.bincount(courses.kinds).tolist()))
        return courses.has_time and orders < candidates / ALPHA

    def _scrambled(self, name: str) -> Answer:
        seeds = self.models["candidate", name].seeds

        def test(subjects: list[Subject]) -> list[Answer]:
            outcome = scrambling_test(subjects, seeds, self.board.courses, self.aligned.strata, self.settings)
            answer = Answer.of_test(outcome, "codes", _SCRAMBLED_YES, _SCRAMBLED_NO, over="codes")
            if answer.verdict is None:
                answer.withhold("Within strata, the candidate's time courses have no shape that could be scrambled.")
            return [answer]

        return tested(test, self.board.subjects, [seeds], self.aligned)[0]

    def _paired_test(self, name: str, rival: Key) -> dict[str, Any]:
        if rival not in self.scores:
            return self._test_apart(name, rival)
        mine, theirs = self.scores["candidate", name], self.scores[rival]
        gap = self.board.estimate(mine, theirs, same_seeds=rival[0] != "control")
        return paired_test(gap, theirs)

    def _test_apart(self, name: str, rival: Key) -> dict[str, Any]:
        """Against a rival that lacks some conditions, on those that the two share."""
        title = f"The untrained {rival[1]}" if rival[0] == "untrained" else f"The control {rival[1]}"
        pair = {key: self.data[key] for key in (("candidate", name), rival)}
        try:
            apart = Contest(self.references, pair, {}, self.reduce, self.settings)
        except Unsupported, NothingShared:
            apart = None
        if apart is None or not set(pair) <= set(apart.scores):
            self.notes.append(f"{title} has too few of the conditions to be tested.")
            return untested(f"No verdict. {self.notes[-1]}")
        self.notes.append(f"{title} lacks some conditions, so {name} meets it on {len(apart.aligned.conditions)} only.")
        return apart._paired_test(name, rival)

    def _test_gaps(self, rows: list[Row]) -> bool:
        scores: list[Scores] = [self.scores["candidate", row["name"]] for row in rows]
        gaps = [self.board.estimate(first, second) for first, second in combinations(scores, 2)]
        return fill_gaps(rows, gaps)

    def _first_with_recordings_apart(self) -> str | None:
        """Recordings that were joined without subjects may be animals, and one of them must not decide for all."""
        recordings = [part for data in self.references for part in unnamed_recordings(data)]
        if len(recordings) == len(self.references):
            return None
        candidates = {("candidate", name): self.data["candidate", name] for name in self._alive()}
        try:
            scores = Contest(recordings, candidates, {}, self.reduce, self.settings).scores
        except Unsupported, NoGeometry, NothingShared:  # they are too small to be scored alone
            return None
        sign = self.settings.kind().sign
        return max((key for key in candidates if key in scores), key=lambda key: sign * scores[key].table.mean())[1]

    def _beats_chance(self, row: Row) -> bool:
        """The best of unrelated candidates is no winner."""
        verdict, count = ranking_words.against_chance(row)["verdict"], len(self._alive())
        if verdict or self.board.courses.has_time or (verdict is None and count == 1):
            return bool(verdict)
        # What a candidate knows of the strata counts for it here.
        size, seeds = len(self.aligned.conditions), self.models["candidate", row["name"]].seeds
        free = Courses(self.aligned.conditions, np.zeros(size, np.int64))
        subjects = [
            Subject(subject.geometry.taking_drift_as(subject.geometry.drift_belief() >= Belief.POSSIBLE), self.aligned)
            for subject in self.board.subjects
        ]
        (outcome,) = geometry.relabelling_tests(subjects, [seeds], free, self.settings)
        return passes(outcome.p_value * count) or not passes(outcome.least_p_value * count)

    def _codes_that_know_nothing(self) -> dict[str, float]:
        size, kind = len(self.aligned.conditions), self.settings.distances()[1]
        shape, scores = (size, 1, _CONTROL_DRAWS * _CONTROL_UNITS), {}
        for name, cube in control_codes(shape, self.aligned.strata, self.settings.seed, "ranking").items():
            codes = cube.reshape(size, _CONTROL_DRAWS, _CONTROL_UNITS).swapaxes(0, 1)
            views = [self.board.subjects[group[0]].view for group in self.board.groups]
            scores[name] = self.board.table_of(
                [from_products(view.of(codes @ codes.mT), kind) for view in views]
            ).mean()
        return scores


def _chance_test(answer: Answer, sign: int) -> dict[str, Any]:
    gap = None if answer.null_mean is None or answer.statistic is None else sign * (answer.statistic - answer.null_mean)
    tested = {key: getattr(answer, key) for key in ("p_value", "least_p", "verdict", "over")}
    return untested(answer.answer) | tested | {"score": answer.null_mean, "gap": gap}
