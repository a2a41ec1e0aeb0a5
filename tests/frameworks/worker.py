"""The tests' end of programs/serve.py."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

_TESTS = Path(__file__).resolve().parents[1]
_LOG_TAIL_CHARACTERS = 6000
_EXIT_SECONDS = 15


class CallError(Exception):
    """A call gave no result. `code` is negative for death by a signal."""

    def __init__(self, code: int, log: str) -> None:
        super().__init__(f"exit {code}\n{log}")
        self.code = code


def quiet_variables(folder: str) -> dict[str, str]:
    """Keep the frameworks off the network, on one thread, and with their own files in `folder`."""
    return {
        "PYTHONPATH": str(_TESTS),
        "OMP_NUM_THREADS": "1",  # Gives the same sums every time, and makes a fork safe.
        "KMP_INIT_AT_FORK": "0",  # Or OpenMP leaves a file in /dev/shm for every call.
        "MKL_NUM_THREADS": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": folder,
        "CUDA_VISIBLE_DEVICES": "",
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo",
        "JAX_PLATFORMS": "cpu",
        "KERAS_BACKEND": "tensorflow",
        "KERAS_HOME": folder,
        "MPLCONFIGDIR": folder,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps Ray on loopback.
        "RAY_USAGE_STATS_ENABLED": "0",
        "TMPDIR": folder,
        "YOLO_AUTOINSTALL": "0",
        "YOLO_CONFIG_DIR": folder,
        "YOLO_OFFLINE": "1",
    }


class Worker:
    """A low-priority process of the interpreter `python`, with one thread for arithmetic."""

    def __init__(self, python: str, **variables: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="stage-worker-")
        self._log = Path(self._folder.name, "log")
        variables |= quiet_variables(self._folder.name)
        variables["PATH"] = f"{Path(python).parent}:{os.environ['PATH']}"
        with self._log.open("a") as log:
            self._server = subprocess.Popen(
                ["nice", "-n", "5", python, "-m", "frameworks.programs.serve"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=self._folder.name,
                env=os.environ | variables,
                start_new_session=True,
            )

    def call(self, function: str, path: Path, **options: object) -> Any:
        """`call("peft.load", path)` gives what load(path) of programs/with_peft.py returns."""
        assert self._server.stdin
        assert self._server.stdout
        result = Path(self._folder.name, "result")
        self._log.write_text("")
        request = {"function": function, "path": path, "options": options, "result": result}
        print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
        answer = self._server.stdout.readline()
        log = self._log.read_text(errors="replace")[-_LOG_TAIL_CHARACTERS:]
        assert answer, f"the worker has ended\n{log}"
        if int(answer) != 0:
            raise CallError(int(answer), log)
        return json.loads(result.read_text())

    def close(self) -> None:
        try:
            self._server.communicate(timeout=_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._server.pid, signal.SIGKILL)
            self._server.communicate()
        self._folder.cleanup()
