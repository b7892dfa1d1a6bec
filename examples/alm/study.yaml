study: custom
env: task:DelayedLick
learner: a3c
seeds: 10
grid:
  agent.core: [gru, lstm, rnn, feed-forward]
train:
  episodes: 3000
  discount: 0.9
  learning_rate: 0.002
  entropy_weight: 0.02
  scale_rewards: false
record:
  episodes: 200
reference:
  recordings: alm.parquet
analysis:
  time_unit: s
