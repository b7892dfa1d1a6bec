"""What the learners with a policy share: A3C, PPO and supervised training."""
