"""PPO's loss as its gradient, and a whole pass over a rollout for networks that are one kernel."""

import numpy as np

from repscope.agents.actors import readout
from repscope.agents.actors.stepping import greedy
from repscope.agents.networks import layers
from repscope.agents.networks.parameters import adam_step_of_one
from repscope.simd import inlined, kernel


@inlined
def _log_probability(policy: np.ndarray, log_spread: np.ndarray, action: np.ndarray, terms: np.ndarray) -> np.float32:
    """Of an action under logits or means, less a constant. `terms` gets each choice's, or each number's z-score."""
    total = np.float32(0)
    if len(log_spread):
        for k in range(len(policy)):
            terms[k] = (action[k] - policy[k]) * np.exp(-log_spread[k])
            total -= np.float32(0.5) * terms[k] * terms[k] + log_spread[k]
        return total
    top = policy[greedy(policy)]
    for k in range(len(policy)):
        total += np.exp(policy[k] - top)
    top += np.log(total)
    for k in range(len(policy)):
        terms[k] = policy[k] - top
    return terms[int(action[0])]


@kernel
def log_probabilities_of(outputs: np.ndarray, log_spread: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Of a rollout (environments, steps, ...)."""
    found, terms = np.empty(outputs.shape[:2], np.float32), np.empty(outputs.shape[2], np.float32)
    for row, t in np.ndindex(found.shape):
        agent = row * len(log_spread) // len(found)
        found[row, t] = _log_probability(outputs[row, t, :-1], log_spread[agent], actions[row, t], terms)
    return found


@kernel
def gradients(
    outputs: np.ndarray,
    log_spread: np.ndarray,
    targets: np.ndarray,
    settings: tuple[float, float, float],
    d_outputs: np.ndarray,
    d_log_spread: np.ndarray,
) -> None:
    """Those of each agent's mean, over the rows that count, of

        -min(ratio x advantage, clipped ratio x advantage) + critic_weight x error^2 - entropy_weight x entropy

    with the advantages standardised within the minibatch. In PyTorch, these few numbers take a third of an update.
    """
    agents, count = len(outputs), outputs.shape[1] - 1
    (clip, critic_weight, entropy_weight), terms = settings, np.empty(count, np.float32)
    for agent in range(agents):
        counts, advantages = targets[agent, :, 0], targets[agent, :, 2]
        total = max(counts.sum(), 1)
        mean = (counts * advantages).sum() / total
        spread = np.sqrt((counts * (advantages - mean) ** 2).sum() / max(total - 1, 1)) + 1e-8
        for row in range(outputs.shape[2]):
            target, d_row = targets[agent, row], d_outputs[agent, :, row]
            share, advantage = target[0] / total, (target[2] - mean) / spread
            ratio = np.exp(_log_probability(outputs[agent, :-1, row], log_spread[agent], target[4:], terms) - target[3])
            is_clipped = ratio > 1 + clip if advantage > 0 else ratio < 1 - clip
            d_log_probability = 0.0 if is_clipped or not share else -share * advantage * ratio
            d_row[count] = 2 * critic_weight * share * (outputs[agent, count, row] - target[1])
            if log_spread.size:
                for k in range(count):
                    d_row[k] = d_log_probability * terms[k] * np.exp(-log_spread[agent, k])
                    d_log_spread[agent, k] += d_log_probability * (terms[k] * terms[k] - 1) - entropy_weight * share
            else:
                entropy = 0.0
                for k in range(count):
                    d_row[k] = np.exp(terms[k])
                    entropy -= d_row[k] * terms[k]
                for k in range(count):
                    of_entropy = entropy_weight * share * d_row[k] * (terms[k] + entropy)
                    d_row[k] = d_log_probability * ((k == target[4]) - d_row[k]) + of_entropy


@kernel
def whole_pass(
    state: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rates: np.ndarray,
    updates: int,
    largest_norm: float,
    layout: np.ndarray,
    heads: tuple[int, int, int, int],
    frozen: bool,
    seen: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    batch: int,
    settings: tuple[float, float, float],
    panel: np.ndarray,
) -> None:
    """What autograd would do, but an agent at a time, so that its weights stay in the cache from update to update.

    `state` is the values, the gradients and Adam's two means. `heads` gives where their weight, their bias and any
    log spread start, and the number of outputs. `order` (agents, rows) points into `seen` and `targets`.
    """
    weight_at, bias_at, spread_at, outputs = heads
    width, hidden_units, numbers = layout[-1, 3], layout[:-1, 3].sum(), (outputs - 1) * (spread_at > 0)
    turned, turned_heads = np.empty((width, readout.TURNED), np.float32), np.empty((outputs, width), np.float32)
    for agent in range(len(order)):
        values, d_values = state[0][agent : agent + 1], state[1][agent : agent + 1]
        log_spread = values[0, spread_at : spread_at + numbers].reshape((1, numbers))
        d_log_spread = d_values[0, spread_at : spread_at + numbers].reshape((1, numbers))
        for number, first in enumerate(range(0, order.shape[1], batch), updates + 1):
            rows = order[agent, first : first + batch]
            x, aims = _gathered(seen, rows), _gathered(targets, rows)
            hidden, room = (
                np.empty((1, len(rows) * hidden_units), np.float32),
                np.empty(len(rows) * (hidden_units + width), np.float32),
            )
            features, out = np.empty((1, len(rows), width), np.float32), np.empty((1, outputs, len(rows)), np.float32)
            d_features, d_out = np.empty_like(features), np.empty_like(out)
            layers.forward(values, layout, x, hidden, features, panel)
            readout.forward(values, weight_at, bias_at, features, out, turned)
            d_log_spread[:] = 0
            gradients(out, log_spread, aims, settings, d_out, d_log_spread)
            readout.backward(values, d_values, weight_at, bias_at, features, d_out, d_features, turned_heads)
            if not frozen:
                no_inputs = np.empty((1, 0, 0), np.float32)
                layers.backward(values, d_values, layout, x, hidden, features, d_features, room, no_inputs, panel)
            adam_step_of_one(
                values[0], d_values[0], state[2][agent], state[3][agent], rates[agent], number, largest_norm
            )


@kernel
def _gathered(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    found = np.empty((1, len(rows), table.shape[1]), np.float32)
    for place in range(len(rows)):
        for column in range(table.shape[1]):
            found[0, place, column] = table[rows[place], column]
    return found
