"""A study of the user's own task: train a grid of models on it, and rank them against the user's recordings."""
