# Meta-RL: a network with fixed weights follows the reversals of a bandit, from its last action and reward.
#
#   repscope run examples/reversal-bandit/study.yaml --out runs/bandit
#
# In 100 trials, chance earns 50, and win-stay-lose-shift about 66. Only memory can do better.
study: custom
env: task:ReversalBandit
learner: ppo
seeds: 8
variants:
  memory: {agent.core: gru}
  last-trial-only: {agent.core: feed-forward}
  no-feedback: {agent.core: gru, agent.feedback: false}
agent: {feedback: true}
train: {steps: 100000, batch: 256, discount: 0.5, learning_rate: 0.003}
record: {episodes: 50}
