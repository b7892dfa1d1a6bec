study: custom
env:
  name: task:Cue
  options: {}
  time_limit: 10000
  keeps_state: true
  channels: null
  compiled: false
  best_return: null
sequence: {}
learner: a3c
agent:
  convolutions:
  - - 3
    - 3
    - 2
    - 1
  - - 2
    - 2
    - 1
    - 0
  encoder:
  - 6
  core: null
  width: 5
  head:
  - 4
  loss: none
  trunk: general
train:
  learning_rate: 0.001
  discount: 0.99
  snapshots: 1
  steps: 2000
  workers: 1
  rollout: 40
  decay: 0.99
  trace_decay: 0.9
  critic_weight: 0.5
  entropy_weight: 0.01
  replay: 20
  target_every: 128
  batch: 32
  epsilon: 0.1
transfer:
  tasks: {}
  fine_tuned: []
  baselines:
  - random
  - scratch
  steps: 20000
  learning_rate: null
seed: 0
seeds: 1
variants:
  lstm:
    agent.core: lstm
  ffn:
    agent.core: feed-forward
  dqn:
    learner: dqn
grid: {}
sweep:
  rates:
  - 0.003
  - 0.001
  - 0.0003
  - 0.0001
  - 3e-05
  - 1e-05
  runs: 5
record:
  layers:
  - core
  - convolutions
  episodes: 8
  most_steps: 20000
  states: 20
  walker: null
reference:
  recordings: null
  controls: {}
  subject: null
  condition: condition
  stratum: stratum
  target: target
  units: null
analysis:
  questions:
  - geometry
  - latent
  - decoding
  - prediction
  distance: angular
  similarity: spearman
  reduce: auto
  'null': conditions
  procedure: default
  over_conditions: false
  permutations: 10000
  components: 10
  reg: 0.01
  solver: repscope
  neighbours: 5
  splits: 20
  decoding_permutations: 199
  bootstrap: 2000
  compare_rdms: true
  properties: {}
files: []
checkpoint_seconds: 60.0
tracking:
  uri: null
  experiment: repscope
