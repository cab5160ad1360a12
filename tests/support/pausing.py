"""pausing.py STAGE COUNT WORD...: the `jat` command, which stops itself inside a stage, as SIGSTOP would.

It stops just before the COUNT-th of the stage's files gets its name in the work folder. A test can then act at that
very moment, however busy the machine is.
"""

import os
import re
import signal
import sys
from itertools import count

from jat_pipeline.cli import main


def pause_in(stage, number):
    result, counter = re.compile(rf"/{stage}/_work/\w+/(?!_plan)"), count(1)

    def watch(event, arguments):
        if event == "os.rename" and result.search(os.fsdecode(arguments[1])) and next(counter) == number:
            os.kill(os.getpid(), signal.SIGSTOP)

    sys.addaudithook(watch)


if __name__ == "__main__":
    pause_in(sys.argv[1], int(sys.argv[2]))
    sys.exit(main(sys.argv[3:]))
