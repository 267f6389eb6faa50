"""Runs a command and prints its peak memory: python peak_memory.py COMMAND...

On Linux a child's peak starts at its parent's, so a small parent must read it.
"""

import resource
import subprocess
import sys

LAUNCHER = (sys.executable, __file__)

if __name__ == "__main__":
    subprocess.run(sys.argv[1:], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f} MB at the peak")
