"""A nearest-neighbours classifier by angle, for a batch of small problems."""

import numpy as np

from repscope.simd import kernel


def classify(training: np.ndarray, classes: np.ndarray, test: np.ndarray, neighbours: int) -> np.ndarray:
    """The majority class (batch, tests) among the rows of `training` (batch, rows, units) nearest to each of `test`.

    A tied vote goes to the class that reached that count with nearer neighbours.
    """
    lengths = np.linalg.norm(training, axis=2, keepdims=True)
    directions = training / np.where(lengths > 0, lengths, 1)
    neighbours = min(neighbours, len(classes))
    step = max(1, 2_000_000 // training[..., 0].size)
    return np.hstack(
        [_vote(test[:, at : at + step] @ directions.mT, classes, neighbours) for at in range(0, test.shape[1], step)]
    )


@kernel
def _vote(similarities: np.ndarray, classes: np.ndarray, neighbours: int) -> np.ndarray:
    batch, tests, rows = similarities.shape
    predictions = np.empty((batch, tests), np.int64)
    best, nearest, votes = np.empty(neighbours), np.zeros(neighbours, np.int64), np.empty(classes.max() + 1, np.int64)
    for b in range(batch):
        for test in range(tests):
            best[:] = -np.inf
            for row in range(rows):
                similarity, place = similarities[b, test, row], neighbours - 1
                if similarity > best[place]:
                    while place > 0 and similarity > best[place - 1]:
                        best[place], nearest[place] = best[place - 1], nearest[place - 1]
                        place -= 1
                    best[place], nearest[place] = similarity, classes[row]
            votes[:] = 0
            winner = nearest[0]
            for label in nearest:
                votes[label] += 1
                if votes[label] > votes[winner]:
                    winner = label
            predictions[b, test] = winner
    return predictions
