"""Runs the command in the arguments, and prints its peak resident memory in KiB.

The figure is never below this script's own memory, because the child starts as a copy of it.
"""

import resource
import subprocess
import sys

subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
