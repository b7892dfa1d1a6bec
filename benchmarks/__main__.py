"""`python -m benchmarks [NAME...]` prints a Markdown table of the ratios."""

import importlib
import sys

NAMES = ("questions", "compare", "ranking", "a3c", "dqn", "follow_up", "learners", "supervised", "dsa")

print("| work | peer | peer, us | repscope, us | ratio |\n|---|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for row in importlib.import_module(f"benchmarks.{name}").rows():
        print(row, flush=True)
