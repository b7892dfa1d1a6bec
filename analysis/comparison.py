"""Ask the four questions of a reference and a candidate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits

from repscope.analysis import decoding, geometry, latent, prediction, trial_prediction
from repscope.analysis.alignment import Unsupported
from repscope.analysis.answers import Answer
from repscope.analysis.dynamics import dsa_ranking
from repscope.analysis.lineup import Reference, line_up, pairs_by_trial, subjects_of
from repscope.analysis.pairing import Paired, pair
from repscope.analysis.permutations import Null, Runner, run_here
from repscope.analysis.reduction import Reduce, reduced
from repscope.analysis.representations import Data, named
from repscope.analysis.settings import Measure, Procedure, Settings, Solver
from repscope.errors import InputError, listed

QUESTIONS = ("geometry", "latent", "decoding", "prediction")


@dataclass(frozen=True)
class Comparison:
    answers: dict[str, Answer]

    def __getitem__(self, question: str) -> Answer:
        return self.answers[question]

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return {question: answer.to_dict() for question, answer in self.answers.items()}


def compare(
    reference: Reference,
    candidate: Data,
    questions: Sequence[str] = QUESTIONS,
    reduce: Reduce = "auto",
    *,
    permutations: int = Settings.permutations,
    null: Null = Settings.null,
    seed: int = Settings.seed,
    distance: str = Settings.distance,
    similarity: Measure = Settings.similarity,
    procedure: Procedure = Settings.procedure,
    by_trial: bool = Settings.by_trial,
    components: int = Settings.components,
    reg: float = Settings.reg,
    solver: Solver = Settings.solver,
    neighbours: int = Settings.neighbours,
    splits: int = Settings.splits,
    decoding_permutations: int = Settings.decoding_permutations,
    dsa_delays: int | None = None,
    dsa_rank: int | None = None,
    key: str = Settings.key,
    runner: Runner = run_here,
) -> Comparison:
    """Compare a candidate with a reference, which may be a list with an entry per subject.

    `reduce` keeps a share of each side's variance, a count of components, or with None everything. "auto" narrows the
    data only for CCA, which fits noise on wide data. `by_trial` pairs the rows trial by trial, for the prediction.
    """
    settings = Settings(
        permutations=permutations,
        null=null,
        seed=seed,
        distance=distance,
        similarity=similarity,
        procedure=procedure,
        by_trial=by_trial,
        components=components,
        reg=reg,
        solver=solver,
        neighbours=neighbours,
        splits=splits,
        decoding_permutations=decoding_permutations,
        dsa_delays=dsa_delays,
        dsa_rank=dsa_rank,
        key=key,
        runner=runner,
    )
    return comparison_of(reference, candidate, questions, reduce, settings)


def checked_questions(questions: Sequence[str]) -> list[str]:
    asked = [questions] if isinstance(questions, str) else list(dict.fromkeys(questions))
    if not asked or set(asked) - set(QUESTIONS):
        raise InputError(f"The questions are {listed(QUESTIONS)}; asked for: {listed(asked) or 'none'}.")
    return asked


def comparison_of(
    reference: Reference, candidate: Data, questions: Sequence[str], reduce: Reduce, settings: Settings
) -> Comparison:
    questions = checked_questions(questions)
    settings.check_reduction(reduce)
    subjects, candidate = subjects_of(reference), named(candidate, "the candidate")
    if pairs_by_trial([*subjects, candidate], settings.by_trial):
        answers = {
            question: Answer.skip("It compares conditions, and these rows pair trial by trial.")
            for question in questions
        }
        if "prediction" in questions:
            answers["prediction"] = _answered(lambda: trial_prediction.ask(subjects, candidate, settings), [])
        return Comparison(answers)

    aligned = line_up(subjects, [candidate])
    narrowed = cache(lambda: reduced(aligned, reduce))
    paired: Callable[[], Paired] = cache(lambda: pair(aligned, settings, reduce))
    asks = {
        "geometry": lambda: geometry.ask(narrowed(), settings),
        "latent": lambda: _on_one_thread(lambda: latent.ask(paired(), settings)),
        "decoding": lambda: _on_one_thread(lambda: decoding.ask_of_pairs(aligned.sets, paired(), settings)),
        "prediction": lambda: prediction.ask(narrowed(), settings),
    }
    if settings.compares_dynamics:
        asks["geometry"] = lambda: dsa_ranking.ask(subjects, candidate, settings)
    return Comparison({question: _answered(asks[question], aligned.notes) for question in questions})


def _on_one_thread(ask: Callable[[], Answer]) -> Answer:
    with threadpool_limits(1):  # threads only slow small matrices down
        return ask()


def _answered(ask: Callable[[], Answer], notes: list[str]) -> Answer:
    try:
        answer = ask()
    except Unsupported as reason:
        answer = Answer.skip(str(reason))
    answer.notes = list(dict.fromkeys(notes + answer.notes))
    return answer
