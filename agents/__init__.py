"""Networks, losses and learners. Every tensor has a leading population axis: one process trains many agents."""
