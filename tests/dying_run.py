"""python -m tests.dying_run SIGNAL MOMENT ARGUMENT...: the command line, killed as it is about to write a path."""

import os
import re
import signal
import sys

from masksift import cli
from masksift.training import loop

if __name__ == "__main__":
    number, moment = signal.Signals[sys.argv.pop(1)], sys.argv.pop(1)
    name, _, count = moment.partition("#")
    met = []

    def die_before_renaming(event, arguments):
        if event == "os.rename" and re.search(name, os.fspath(arguments[1])):
            met.append(arguments[1])
            if len(met) == int(count or 1):
                os.kill(os.getpid(), number)

    loop._SECONDS_BETWEEN_CHECKPOINTS = 0
    sys.addaudithook(die_before_renaming)
    cli.main()
