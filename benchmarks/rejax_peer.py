"""`python rejax_peer.py TASK SEEDS` prints rejax's seconds per step and seed on one core, without its compilation."""

import os
import sys
import time

import jax
from rejax import PPO

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX starts its threads
STEPS, task, seeds = 8192, sys.argv[1], int(sys.argv[2])
algorithm = PPO.create(
    env=task,
    agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
    total_timesteps=STEPS,
    eval_freq=STEPS,
    num_envs=16,
    num_steps=128,
    num_epochs=10,
    num_minibatches=32,
    ent_coef=0.0,
    max_grad_norm=0.5,
)
keys = jax.random.split(jax.random.PRNGKey(0), seeds)
algorithm = algorithm.replace(eval_callback=lambda *_: 0)
train = jax.jit(jax.vmap(algorithm.train)).lower(keys).compile()
started = time.perf_counter()
jax.block_until_ready(train(keys))
print((time.perf_counter() - started) / (STEPS * seeds))
