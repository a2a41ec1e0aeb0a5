"""Runs the functions of the programs beside it, each call in a process of its own.

Importing a framework takes seconds, so this process imports once and forks for every call. It reads
one JSON request per line, and answers with the exit code of the call's process.
"""

import gc
import importlib
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

CALL_LIMIT_SECONDS = 900


def call(function: Callable[..., object], request: dict[str, Any]) -> NoReturn:
    code = 1
    try:
        signal.alarm(CALL_LIMIT_SECONDS)
        result = function(Path(request["path"]), **request["options"])
        Path(request["result"]).write_text(json.dumps(result))
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Frameworks print.
    for line in sys.stdin:
        request = json.loads(line)
        program, name = request["function"].split(".")
        function = getattr(importlib.import_module(f"frameworks.programs.with_{program}"), name)
        sys.stdout.flush()
        gc.freeze()  # Or the child's first collection would copy every page.
        child = os.fork()
        if child == 0:
            call(function, request)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers, flush=True)


if __name__ == "__main__":
    main()
