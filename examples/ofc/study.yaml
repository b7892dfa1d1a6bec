study: custom
env: task:JuiceChoice
seeds: 8
variants:
  ppo-gru: {learner: ppo, agent.core: gru}
  ppo-feed-forward: {learner: ppo, agent.core: feed-forward}
  supervised-gru: {learner: supervised, agent.core: gru}
  supervised-feed-forward: {learner: supervised, agent.core: feed-forward}
agent: {encoder: [], width: 32, activation: tanh}
train: {steps: 40000, learning_rate: 0.003, batch: 256, epochs: 4, window: 8}
record:
  episodes: 600
  actions: sampled
  curve_variable: log_ratio
reference:
  recordings: prepared/neurons.parquet
  controls:
    offers: prepared/offers.parquet
    chosen value: prepared/chosen-value.parquet
    choice: prepared/choice.parquet
  trials: prepared/trials.parquet
  replay: [offer_a, offer_b]
analysis:
  distance: euclidean  # a model of one variable has no angles
  questions: [geometry, prediction]
  variables: [offer A, offer B]
  time_unit: s
