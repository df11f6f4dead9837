import signal
import subprocess
import sys

import pytest

WORKER_WITHOUT_ALARM = """
import signal, time
del signal.alarm  # as on Windows
from sparse_nonlocal.utils import interrupts
interrupts.WORKER_GRACE_SECONDS = 2
interrupts.outlive_signals(0)
signal.raise_signal(signal.SIGINT)
print("still working", flush=True)
time.sleep(600)
"""


@pytest.mark.slow
def test_a_data_worker_outlives_ctrl_c_for_a_while():
    worker = subprocess.run([sys.executable, "-c", WORKER_WITHOUT_ALARM], capture_output=True, text=True, timeout=120)
    assert (worker.stdout, worker.stderr, worker.returncode) == ("still working\n", "", 128 + signal.SIGINT)
