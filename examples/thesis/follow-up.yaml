# maze-follow-up on seven goals, with one sweep for them all.
study: maze
seeds: 5
agent:
  convolutions: [[32, 4, 1, 1], [16, 4, 2, 2]]
  activation: relu
variants:
  relu: {train.learning_rate: 0.00003}
  relu-goals: {train.learning_rate: 0.0001, agent.loss: all-goals}
  wide: {train.learning_rate: 0.00003, agent.width: 640}
  wide-goals: {train.learning_rate: 0.0001, agent.width: 640, agent.loss: all-goals}
  fta: {train.learning_rate: 0.0001, agent.activation: fta}
  fta-goals: {train.learning_rate: 0.0003, agent.activation: fta, agent.loss: all-goals}
train:
  replay: 100000
  target_every: 64
  stop_at: 1                # once the last 100 episodes have all reached the goal
  snapshots: 1
transfer:
  along: {rank: [0, 29, 57, 86, 115, 143, 172]}
  learning_rate: sweep
sweep:
  rates: [0.003, 0.001, 0.0003, 0.0001]
  runs: 2
  task: rank-86
analysis:
  definitions: follow-up
