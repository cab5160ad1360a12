"""The `jat` command. Exit status: 0 done, 1 could not finish, 2 a mistake in the input, 130 interrupted."""

import atexit
import errno
import gc
import json
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

from jat_pipeline.cli.parser import parse_arguments
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime import progress
from jat_pipeline.settings.schema import Values


def main(words: Sequence[str] | None = None, defaults: Values | None = None) -> int:
    """`defaults` are settings that yield to the settings file and the flags."""
    try:
        arguments = parse_arguments(sys.argv[1:] if words is None else words)
        if arguments.version:
            from importlib.metadata import version

            print(f"jat-gnn {version('jat-gnn')}")
            return 0
        progress.verbosity = 2 if arguments.verbose else 0 if arguments.quiet else 1
        atexit.register(gc.freeze)  # Searching torch's objects for cycles at exit takes most of a second.
        gc.disable()  # Imports make many objects and no garbage.
        from jat_pipeline.cli.commands import dispatch

        # torch, scikit-learn and the compiler load later. Each full search of their objects takes a tenth of a second.
        gc.set_threshold(5_000, 10, 100)
        gc.enable()

        with redirect_stdout(sys.stderr):  # Ray prints some warnings there, and stdout is for the summary.
            content, text = dispatch(arguments, defaults or {})
        if arguments.json:
            text = json.dumps(content, indent=1, default=lambda record: record.to_json())
        with suppress(BrokenPipeError):  # As under `| head`. The work is done.
            print(_encodable(progress.printable(text)))
        return 0
    except InputError as error:
        return _fail(str(error), 2)
    except RunError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command again to resume.", 130)
    except MemoryError:
        return _fail(
            "Out of memory. Lower train.batch_size, train.fanout or cluster.tasks, or use a larger machine.", 1
        )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _fail(f"The disk is full ({error}). Free some space and run again; finished work is kept.", 1)
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG):
            return _fail(f"{error}. Check the path and its permissions.", 2)
        return _fail(f"{error}. Run again to resume.", 1)


def job(command: str) -> None:
    """Runs one command for a script in `jobs/`, on the cluster that the script finds itself in."""
    from jat_pipeline.runtime.code import PACKAGES, code_hash

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # What `ray job stop` sends.
    progress.log(f"jat {command}: code {code_hash()} from {PACKAGES[0].parent}")
    sys.exit(main([command, *sys.argv[1:]], {"cluster.address": "auto"}))


def _fail(message: str, status: int) -> int:
    if progress.verbosity > 1:
        traceback.print_exc()
    print(f"jat: error: {progress.printable(message)}", file=sys.stderr)
    return status


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
