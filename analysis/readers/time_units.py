"""Times in milliseconds or samples, as seconds."""

import re

import numpy as np
import pyarrow as pa

from repscope.errors import InputError

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6}
_SAMPLE_UNITS = ("samples", "frames")
SPIKE_TIME = re.compile(r"spike[ _]?times?(?:[ _]*[(\[]?(?P<unit>s|ms|us|samples)[)\]]?)?", re.IGNORECASE)
COUNT_SPIKES = "To count spike times, give `repscope import` --window START STOP, and perhaps --bin, in seconds."


def ticks_per_second(unit: str | None, sample_rate: float | None) -> float:
    unit = (unit or "s").casefold()
    if unit in _PER_SECOND:
        return _PER_SECOND[unit]
    if unit not in _SAMPLE_UNITS:
        raise InputError(f"--time-unit and --event-unit are s, ms, us, samples or frames, not {unit}.")
    if sample_rate is None:
        raise InputError(f"Times in {unit} need their rate. Give --sample-rate HZ.")
    return sample_rate


def in_seconds(times: np.ndarray, per_second: float = 1.0) -> np.ndarray:
    """As float64. By way of text, a float32 0.7 stays 0.7, and does not slip below a bin's edge."""
    times = np.asarray(times)
    if times.dtype == np.float32:
        times = pa.array(times).cast(pa.string()).cast(pa.float64()).to_numpy()
    return times if per_second == 1 and times.dtype == np.float64 else times.astype(np.float64) / per_second
