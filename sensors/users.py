"""Users' names."""

import functools
import os
import pwd
import time

_KEEP_SECONDS = 600


def user_name(uid: int) -> str:
    """The login name, or the number where there is none."""
    return _look_up(uid, time.monotonic() // _KEEP_SECONDS)


@functools.lru_cache(4096)
def _look_up(uid: int, _period: float) -> str:
    try:
        return os.fsencode(pwd.getpwuid(uid).pw_name).decode(errors="backslashreplace")
    except KeyError:
        return str(uid)
