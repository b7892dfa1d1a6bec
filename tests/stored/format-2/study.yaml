study: custom
env: task:Cue
seeds: 1
variants:
  lstm: {agent.core: lstm}
  ffn: {agent.core: feed-forward}
  dqn: {learner: dqn}
agent: {convolutions: [[3, 3, 2, 1], [2, 2, 1, 0]], encoder: [6], width: 5, head: [4]}
train: {steps: 2000, workers: 1, replay: 20}
record: {episodes: 8, states: 20, layers: [core, convolutions]}
