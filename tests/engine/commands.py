import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "engine"]
QUICK = {"members": 2, "epochs": 2, "jobs": 1, "text_model": "none", "tasks": ["readmission"], "models": ["seqgnn"]}


def heartgraph(*arguments, env=None, **options):
    """Run the real command in a process of its own."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
