"""Linear probing: how well a linear read-out with a bias recovers a variable on rows that it was not fitted to."""

import numpy as np

from analysis.reduction import centred


def linear_probing(
    training: np.ndarray,
    training_targets: np.ndarray,
    test: np.ndarray,
    test_targets: np.ndarray,
    classes: bool = False,
) -> float:
    """For `classes`, the accuracy of logistic regression. Otherwise 1 - mean(|error| / (|y| + 1)) of least squares."""
    mean, x = training.mean(axis=0), centred(training)
    if not classes:
        offset = training_targets.mean(axis=0)
        # Directions at the level of float32 rounding would otherwise be blown up into noise.
        weights = np.linalg.lstsq(x, training_targets - offset, rcond=1e-6)[0]
        return float(1 - np.mean(np.abs((test - mean) @ weights + offset - test_targets) / (np.abs(test_targets) + 1)))
    if len(set(training_targets)) == 1:
        return float(np.mean(test_targets == training_targets[0]))

    from sklearn.linear_model import LogisticRegression

    # A slight ridge, as separable classes have no finite optimum without one.
    scale = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    model = LogisticRegression(C=100, solver="newton-cg", max_iter=200).fit(x / scale, training_targets)
    return float(model.score((test - mean) / scale, test_targets))
