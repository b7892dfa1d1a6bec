# Both learners on a registered environment. Without recordings, the report has learning curves and properties.
study: custom
env: CartPole-v1
seeds: 4
grid:
  learner: [a3c, dqn]
agent:
  core: feed-forward
  width: 64
train:
  episodes: 1500    # for A3C
  steps: 40000      # for DQN
record:
  episodes: 10
