"""Temporal's own development server, on loopback."""

import shutil
import socket
import subprocess
import time


class TemporalServer:
    def __init__(self, folder):
        assert shutil.which("temporal"), "These tests need Temporal's CLI: run `make test-temporal`"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._database = folder / "temporal.db"
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        """Starts it, on the data that it had when it last stopped."""
        self._process = subprocess.Popen(
            [
                *("temporal", "server", "start-dev", "--ip", "127.0.0.1", "--headless"),
                *("--port", str(self._port), "--db-filename", self._database),
                # It loses tasks when its writes are slow, and no test cuts the power.
                *("--sqlite-pragma", "synchronous=off"),
                *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        probe = ["temporal", "workflow", "count", "--address", self.address]
        for _ in range(300):
            if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
                return self
            assert self._process.poll() is None, "The Temporal server ended"
            time.sleep(0.1)
        self.__exit__()
        raise TimeoutError("The Temporal server did not start")

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()


async def history_of(run):
    return b"".join(
        [event.SerializeToString() async for event in run.handle.fetch_history_events()]
    )
