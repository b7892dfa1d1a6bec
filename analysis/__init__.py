"""Representations, and the statistics that compare them. Nothing here starts Ray or imports PyTorch."""

from analysis.comparison import Comparison, compare
from analysis.measurement import Measurement, measure
from analysis.rdm import angular_rdm
from analysis.representations import Rdm, Representations
from repscope.errors import InputError

__all__ = ["Comparison", "InputError", "Measurement", "Rdm", "Representations", "angular_rdm", "compare", "measure"]
