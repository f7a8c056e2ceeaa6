import os
import sys

from benchmarks.contenders.job import main

main(*sys.argv[1:])
os._exit(0)  # a cancelled DirectRunner leaves threads behind
