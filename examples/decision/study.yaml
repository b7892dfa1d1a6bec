# Do rewards and right answers teach a network the same code? The task is NeuroGym's random-dot decision.
#
#   pip install --no-deps neurogym && pip install loguru natsort pydantic-settings python-dotenv tomlkit tqdm
#   repscope run examples/decision/study.yaml --out runs/decision
#
# An episode is 20 trials, and each right choice earns 1. A coherence of 0 is a guess, so about 18 is the most.
study: custom
env: PerceptualDecisionMaking-v0
seeds: 6
variants:
  supervised: {learner: supervised}
  reinforced: {learner: ppo, train.batch: 256, train.discount: 0.9}
agent: {encoder: [], core: gru, width: 32}
train: {steps: 50000, learning_rate: 0.003}
record: {episodes: 5}
