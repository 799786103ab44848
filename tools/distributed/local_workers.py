"""Runs a command as N workers on this machine, each with its own TF_CONFIG on the loopback address.

python tools/distributed/local_workers.py 2 bert-zoo pretrain --data=runs/records --encoder=origin --output=runs/base

Lines from workers other than the chief begin with their number. Ctrl-C and SIGTERM are passed on.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any


def start(count: int, command: Sequence[str], **options: Any) -> list[subprocess.Popen[str]]:
    """Starts `count` workers on free loopback ports, sharing out cores and GPUs. `options` go to `Popen`."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    threads = str(max(1, (os.cpu_count() or 1) // count))
    workers = []
    for index in range(count):
        environment = {"TF_NUM_INTRAOP_THREADS": threads, "OMP_NUM_THREADS": threads} | dict(os.environ)
        environment["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment["no_grpc_proxy"] = "127.0.0.1"
        gpus = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
        if len(gpus) >= count:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[index::count])
        workers.append(subprocess.Popen(command, env=environment, text=True, start_new_session=True, **options))
    return workers


def main(count: int, command: Sequence[str]) -> int:
    """Returns 0, or the status of the first worker to fail, as a shell would give it."""
    workers = start(count, command, stderr=subprocess.PIPE)

    def relay(index: int) -> None:
        for line in workers[index].stderr or ():
            sys.stderr.write(f"[{index}] {line}" if index else line)

    def pass_on(number: int, _: object) -> None:
        for worker in workers:
            worker.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    relays = [threading.Thread(target=relay, args=(index,)) for index in range(count)]
    for thread in relays:
        thread.start()
    failure = next((status for status in _statuses(workers) if status), 0)
    for worker in workers:
        try:
            worker.wait(timeout=30)
        except subprocess.TimeoutExpired:  # it is waiting for one that never joined
            worker.kill()
    for thread in relays:
        thread.join()
    return 128 - failure if failure < 0 else failure


def _statuses(workers: list[subprocess.Popen[str]]) -> Iterator[int]:
    """In the order in which the workers end."""
    left = list(workers)
    while left:
        time.sleep(0.1)
        for worker in [worker for worker in left if worker.poll() is not None]:
            left.remove(worker)
            yield worker.returncode


if __name__ == "__main__":
    if len(sys.argv) < 3 or not sys.argv[1].isdigit() or int(sys.argv[1]) < 1:
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
