# Simple Maze at the budget of Wang's thesis.
study: maze
seed: 0                     # every random stream comes from it
seeds: 60                   # of each variant
variants: [no-aux, input-decoder, next-agent-state, successor-features, expert-xy, single-goal, all-goals, random, scratch]
checkpoint_seconds: 60      # the most work that a fault can cost a group of seeds
task:
  time_limit: 100
  # map: |                  # your own: '#' is a wall; G, S and D are the goals, and C the control tasks'
  #   D..#..S
  #   .C...G.
agent:
  features: 32
  trunk: grid               # or general, which is slower on a CPU and uses a GPU where Ray has one
  # control_discount: 0.9   # of the control tasks. The thesis states train.discount, which null stands for.
train:
  steps: 300000
  learning_rate: thesis     # the rates that the thesis picked; or sweep, or a number
  longer_decoder: true      # input-decoder gets 5/3 of the steps
  # replay: 100000          # the thesis states 10000
  target_every: 64
  batch: 32
  epsilon: 0.1
  discount: 0.99
  snapshots: 15             # at which the properties are measured
transfer:
  tasks: [same, similar, dissimilar]
  steps: 100000
  learning_rate: sweep      # or a number
sweep:
  rates: [0.003, 0.001, 0.0003, 0.0001, 0.00003, 0.00001]
  runs: 5
analysis:
  bootstrap: 2000
  compare_rdms: true
tracking:
  uri: null                 # an MLflow server or sqlite:///FILE; null keeps a store in the run's folder
  experiment: repscope
