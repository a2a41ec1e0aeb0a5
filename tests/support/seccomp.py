"""Real seccomp filters, as a container's runtime sets them, through libseccomp."""

import ctypes
import errno
import os
from collections.abc import Callable

URING_CALLS = ("io_uring_setup", "io_uring_enter", "io_uring_register")

_ALLOW = 0x7FFF0000
_ANSWER_WITH_ERRNO = 0x00050000
_SETS_NO_NEW_PRIVILEGES = 3

_library = ctypes.CDLL("libseccomp.so.2")
_library.seccomp_init.restype = ctypes.c_void_p


def answering(code: int, *calls: str) -> Callable[[], None]:
    """A function after which `calls` do nothing but return the errno `code`; 0 is success.

    That holds for its thread and all that this starts, so it can be the `preexec_fn` of Popen.
    """

    def install() -> None:
        rules = ctypes.c_void_p(_library.seccomp_init(_ALLOW))
        # Root can do without that flag, which would disarm programs such as crontab.
        _check(_library.seccomp_attr_set(rules, _SETS_NO_NEW_PRIVILEGES, os.geteuid() != 0))
        for call in calls:
            number = _library.seccomp_syscall_resolve_name(call.encode())
            _check(_library.seccomp_rule_add(rules, _ANSWER_WITH_ERRNO | code, number, 0))
        _check(_library.seccomp_load(rules))
        _library.seccomp_release(rules)

    return install


def forbid_uring() -> None:
    answering(errno.EPERM, *URING_CALLS)()


def _check(result: int) -> None:
    if result < 0:
        raise OSError(-result, f"libseccomp: {os.strerror(-result)}")
