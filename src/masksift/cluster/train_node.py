"""python -m masksift.cluster.train_node LOCK ARGUMENT...: torchrun, for as long as the step that wants it lives.

Argo keeps the pod of a stopped or killed step, so the TrainJob's owner reference alone would not free its GPUs.
"""

import signal
import subprocess
import sys
from contextlib import suppress

from filelock import FileLock, Timeout

TORCHRUN = (sys.executable, "-m", "torch.distributed.run")
_POLL_SECONDS = 2


def run_while_held(lock: str, command: list[str]) -> int:
    with subprocess.Popen(command) as training:
        signal.signal(signal.SIGTERM, lambda *_: training.terminate())
        while _is_held(lock):
            with suppress(subprocess.TimeoutExpired):
                return training.wait(_POLL_SECONDS)
        training.terminate()
    print("The step that started this TrainJob has ended, so training stops.", file=sys.stderr)
    return 0  # a failure would only be restarted


def _is_held(lock: str) -> bool:
    try:
        with FileLock(lock, timeout=_POLL_SECONDS / 4):  # the other nodes hold it for an instant too
            return False
    except Timeout:
        return True


if __name__ == "__main__":
    sys.exit(run_while_held(sys.argv[1], [*TORCHRUN, *sys.argv[2:]]))
