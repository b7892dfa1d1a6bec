study: maze
seed: 0
seeds: 1
files: []
checkpoint_seconds: 60.0
tracking:
  uri: null
  experiment: repscope
variants:
- no-aux
losses: {}
task:
  map: 'D.S

    .G.'
  time_limit: 10
agent:
  features: 32
  trunk: grid
train:
  steps: 100
  learning_rate: thesis
  longer_decoder: true
  replay: 10000
  target_every: 64
  batch: 32
  epsilon: 0.1
  discount: 0.99
  snapshots: 1
transfer:
  tasks:
  - same
  - similar
  - dissimilar
  steps: 100000
  learning_rate: 0.001
sweep:
  rates:
  - 0.003
  - 0.001
  - 0.0003
  - 0.0001
  - 3.0e-05
  - 1.0e-05
  runs: 5
analysis:
  bootstrap: 2000
  compare_rdms: true
  properties: {}
