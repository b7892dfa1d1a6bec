"""DQN with auxiliary losses. Every seed has its own weights, replay, optimiser state and random stream."""
