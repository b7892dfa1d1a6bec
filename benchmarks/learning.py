"""`python -m benchmarks.learning`: the greedy return that default settings reach, over 10 seeds. It takes an hour."""

import tempfile

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

import repscope

SEEDS, STEPS, EPISODES = 10, 50_000, 10
TASKS = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1")


def ours(learner: str, task: str) -> np.ndarray:
    study = {"study": "custom", "env": task, "learner": learner, "seeds": SEEDS, "record": {"episodes": EPISODES}}
    with tempfile.TemporaryDirectory() as out:
        return repscope.run(study, out, until="analyse")["agents"].greedy_return.to_numpy()


def stable_baselines(task: str, seed: int) -> float:
    model, env, earned = PPO("MlpPolicy", task, seed=seed).learn(STEPS), gym.make(task), 0.0
    for episode in range(EPISODES):
        observation, is_over = env.reset(seed=1000 + episode)[0], False
        while not is_over:
            observation, reward, terminal, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
            earned, is_over = earned + float(reward), terminal or truncated
    return earned / EPISODES


def show(name: str, task: str, returns: np.ndarray) -> None:
    print(f"| {name} | {task} | {returns.mean():.4g} | {returns.min():.4g} to {returns.max():.4g} |", flush=True)


if __name__ == "__main__":
    for case in (("a3c", "CartPole-v1"), *(("ppo", task) for task in (*TASKS, "MiniGrid-Empty-5x5-v0"))):
        show(*case, ours(*case))
    for task in TASKS:
        show("SB3 PPO", task, np.array([stable_baselines(task, seed) for seed in range(SEEDS)]))
