"""`python -m durable` runs a development server on loopback, a worker and the starter."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

START_SERVER = [
    *("temporal", "server", "start-dev", "--ip", "127.0.0.1", "--headless"),
    *("--log-level", "never", "--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
]


@contextmanager
def running(command: list[str], stdout: int | None = None) -> Iterator[None]:
    with subprocess.Popen(command, stdout=stdout) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for_server() -> None:
    for _ in range(100):
        probe = ["temporal", "operator", "namespace", "describe", "--namespace", "default"]
        if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
            return
        time.sleep(0.2)
    sys.exit("The Temporal server did not start.")


if __name__ == "__main__":
    if not shutil.which("temporal"):
        sys.exit("This needs Temporal's CLI on PATH. `make demo-temporal` installs it.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]  # Do not use your own cluster's settings for this local server.
    os.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
    with running([*START_SERVER, "--port", port], stdout=subprocess.DEVNULL):
        wait_for_server()
        with running([sys.executable, "-m", "durable.worker"]):
            sys.exit(subprocess.call([sys.executable, "-m", "durable.starter", *sys.argv[1:]]))
