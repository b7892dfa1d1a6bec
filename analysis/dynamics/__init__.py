"""Activity as it unfolds in time, and as it follows the task's variables."""
