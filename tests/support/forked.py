"""Runs the program in a process forked from one that has already loaded it, which saves two seconds each time."""

import asyncio
import multiprocessing
import os
import signal
import sys
import time

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """As much of `asyncio.subprocess.Process` as the tests use. The process leads a session of its own."""

    def __init__(self, arguments, environment, folder, stdin, stdout, stderr):
        self._process = _FORKS.Process(target=_run, args=(arguments, environment, folder, stdin, stdout, stderr))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.02)
        return self.returncode


def _run(arguments, environment, folder, stdin, stdout, stderr):
    from api.cli.__main__ import main

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for number, (name, path) in enumerate({"stdin": stdin, "stdout": stdout, "stderr": stderr}.items()):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY), number)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", buffering=1, closefd=False))
    sys.argv = ["onceledger", *arguments]
    main()
