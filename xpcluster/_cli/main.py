"""The entry point: it turns every foreseen failure into one line and an exit status."""

import gc
import signal
import sys

from .extras import MissingExtra, require


def main() -> None:
    """Run the command as the whole of this process."""
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        if signal.getsignal(signal.Signals[name]) == signal.SIG_DFL:  # and not ignored, as under nohup
            signal.signal(signal.Signals[name], lambda number, _: sys.exit(128 + number))  # removes drafts
    # Imports make many objects and no garbage. Searching them costs half a second, most of it on exit.
    gc.set_threshold(1_000_000)
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()


def run(arguments: list[str]) -> None:
    try:
        if arguments == ["demo"]:  # needs no extra
            from .demo import demo

            return demo()
        require("cli")
        from .app import app

        app(arguments, prog_name="xpcluster")
    except KeyboardInterrupt:
        sys.exit(130)
    except (MissingExtra, MemoryError, OSError, RuntimeError, ValueError) as error:
        from .wording import explain

        print(f"Error: {explain(error)}", file=sys.stderr)
        sys.exit(1)
