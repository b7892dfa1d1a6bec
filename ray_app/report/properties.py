"""The properties, on a page."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from repscope.analysis.property_names import feature_properties, in_words, varying
from repscope.ray_app.report import property_figures as figures
from repscope.ray_app.report.page import Picture, Table, picture
from repscope.ray_app.report.style import MOST_DRAWN_VARIANTS
from repscope.ray_app.report.wording import mean_and_sd, number
from repscope.ray_app.storage.store import Store

BANDS = "Means over seeds, with 95% t intervals."
_MEANINGS = (
    "All agents are measured on the same states, and higher means more of a property. Dynamics awareness: consecutive "
    "states have closer features than random ones. Orthogonality: different states' features point different ways. "
    "Decorrelation: the features vary independently. Sparsity: activations are exactly zero. Dormant units: the share "
    "that are hardly ever active. Effective rank: how many dimensions the features use. Non-interference: the value "
    "head's gradients on two transitions seldom oppose each other. Linear probing: a variable can be read out "
    "linearly. Complexity reduction: values change slowly with the features, beside the steepest run on that task. "
    "Specialization, or 1 - diversity: feature distances follow value distances."
)


def property_parts(store: Store, measured: pd.DataFrame, variants: Sequence[str]) -> list[str | Picture | Table]:
    """Tables of every layer, and figures of the first."""
    training, names = measured.query("stage == 'train'"), feature_properties(measured)
    final = training.query("snapshot == 'final'")
    keys = ["variant", *["layer"] * (measured.layer.nunique() > 1)]
    trained = final.groupby(keys, sort=False)
    unprobed = [name for name in (*names, "diversity") if not name.startswith("linear_probing_")]
    shown = varying(final, unprobed)
    rows = [[*map(str, key), *(mean_and_sd(seeds[name]) for name in shown)] for key, seeds in trained]
    caption = "The features after training: mean (standard deviation)."
    if constant := [f"{in_words(name)} {number(final[name].max())}" for name in unprobed if name not in shown]:
        caption += f" The same in every agent: {'; '.join(constant)}."
    parts: list[str | Picture | Table] = [
        _MEANINGS,
        Table(caption, [*keys, *map(in_words, shown)], rows),
    ]
    if probed := [name.removeprefix("linear_probing_") for name in names if name.startswith("linear_probing_")]:
        kinds = {"linear_probing": "score", "probe_baseline": "baseline", "probe_r_squared": "R squared"}
        rows = [
            [*map(str, key), target, *(mean_and_sd(seeds[f"{kind}_{target}"]) for kind in kinds)]
            for (key, seeds), target in product(trained, probed)
        ]
        caption = "Linear probing beside its baseline, the score of a read-out that ignores the features."
        parts.append(Table(caption, [*keys, "target", *kinds.values()], rows))
    if len(variants) > MOST_DRAWN_VARIANTS:
        return parts
    layer = measured.layer.iloc[0]
    training, final, of_layer = (
        training[training.layer == layer],
        final[final.layer == layer],
        f" The layer is {layer}." * (len(keys) > 1),
    )
    cells = {in_words(name): final.assign(value=final[name]) for name in varying(final, names)}
    figure = figures.violin_figure(variants, cells, "The features after training", 3)
    parts.append(picture(store, "feature-properties", figure, f"Dots are seeds, and the bar is their mean.{of_layer}"))
    if training.groupby("variant")["at"].nunique().max() > 2:
        parts.append(picture(store, "development", figures.development_figure(variants, training), BANDS + of_layer))
    return parts
