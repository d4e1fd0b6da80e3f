"""The `tensorc` command of the wheel."""

import os
import signal
import sys

from ._compiler import executable
from ._errors import Error


def main() -> None:
    try:
        path = str(executable())
    except Error as error:
        sys.exit(f"tensorc: error: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
