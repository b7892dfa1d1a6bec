# maze-thesis with fewer seeds, a smaller sweep, and the other readings of two losses.
study: maze
seeds: 5
variants: [no-aux, input-decoder, next-agent-state, next-agent-state-printed, successor-features, expert-xy,
           single-goal, all-goals, all-goals-short, random, scratch]
agent:
  control_discount: null # as the thesis states, like the replay
train:
  replay: 10000
sweep:
  rates: [0.003, 0.001, 0.0003, 0.0001]
  runs: 2
