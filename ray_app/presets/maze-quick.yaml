# The maze study in a few minutes: short runs at higher learning rates, and the cheaper variants.
# `repscope preset maze-thesis` shows every setting.
study: maze
seeds: 5
variants: [no-aux, expert-xy, single-goal, random, scratch]
train:
  steps: 60000
  learning_rate: 0.0003
  snapshots: 6
transfer:
  steps: 30000
  learning_rate: 0.001
