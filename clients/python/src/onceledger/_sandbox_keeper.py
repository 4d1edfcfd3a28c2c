"""A script that runs a sandbox ledger in a throwaway folder, until its own input has a byte or ends.

Its input ends however the tests do, so even a run that is killed leaves no server or data behind.
"""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path


def keep(program: str) -> None:
    with tempfile.TemporaryDirectory(prefix="onceledger-sandbox-") as name:
        folder = Path(name)
        folder.chmod(0o711)  # under root, PostgreSQL runs as another user
        variables = os.environ | {"ONCELEDGER_DATA_DIR": str(folder / "data")}
        server = subprocess.Popen(
            [program, "serve", "--port", "0"], cwd=folder, env=variables, stdin=subprocess.DEVNULL
        )
        threading.Thread(target=_stop_when_told, args=[server], daemon=True).start()
        server.wait()


def _stop_when_told(server: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.terminate()


if __name__ == "__main__":
    keep(sys.argv[1])
