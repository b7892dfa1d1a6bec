"""The properties of a representation, Wang's seven and three more, each a function of arrays with a row per state."""

from repscope.analysis.properties.formulas import (
    Definitions,
    Head,
    Transitions,
    decorrelation,
    dormant_units,
    dynamics_awareness,
    effective_rank,
    fresh_head,
    lipschitz_and_specialization,
    non_interference,
    of_activations,
    orthogonality,
    sparsity,
)
from repscope.analysis.properties.probing import Probe, linear_probing, probe

__all__ = [
    "Definitions",
    "Head",
    "Probe",
    "Transitions",
    "decorrelation",
    "dormant_units",
    "dynamics_awareness",
    "effective_rank",
    "fresh_head",
    "linear_probing",
    "lipschitz_and_specialization",
    "non_interference",
    "of_activations",
    "orthogonality",
    "probe",
    "sparsity",
]
