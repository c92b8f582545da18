"""Files that appear whole or not at all: each is written as a draft, and all are renamed together."""

import errno
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self


class Outputs:
    """The outputs of one job. If the block raises, every earlier file stays as it was."""

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self.inputs = list(inputs)
        self._drafts: dict[Path, Path] = {}
        self._retired: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def reserve(self, path: Path) -> None:
        """Check that `path` may be written, by creating its draft."""
        target = _real(path)
        if target.exists() and any(each.exists() and target.samefile(each) for each in self.inputs):
            raise ValueError(f"{path} is an input, and is never overwritten. Name another output.")
        if target in self._drafts:
            raise ValueError(f"{path} is named for two outputs. Give each its own name.")
        with _naming(path):
            if target.exists() and not target.is_file():
                raise OSError(errno.EINVAL, "It is a folder or a device, not a file")
            if target.exists() and not os.access(target, os.W_OK):
                raise PermissionError(errno.EACCES, "The file is read-only")
            with _uninterrupted():
                draft = target.with_name(f".xpcluster-{secrets.token_hex(6)}{target.suffix}")
                draft.touch(exist_ok=False)
                self._drafts[target] = draft

    def retire(self, path: Path) -> None:
        """Remove `path`, a companion of an earlier output, when that is replaced."""
        self._retired.append(path)

    @contextmanager
    def draft(self, path: Path) -> Iterator[Path]:
        """Where to write the reserved `path`. A failure is reported under its final name."""
        with _naming(path):
            yield self._drafts[_real(path)]

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._commit()
        finally:
            with _uninterrupted():
                for draft in self._drafts.values():
                    draft.unlink(missing_ok=True)

    def _commit(self) -> None:
        for target, draft in self._drafts.items():
            with _naming(target), draft.open("r+b") as file:
                os.fsync(file)  # some file systems only now report that they are full
                if target.exists():
                    shutil.copymode(target, draft)
        with _uninterrupted():
            for target, draft in self._drafts.items():
                with _naming(target):
                    draft.replace(target)
            for path in self._retired:
                path.unlink(missing_ok=True)


def _real(path: Path) -> Path:
    """The file behind any links, so that a link is written through and not replaced."""
    return Path(os.path.realpath(path))


class WriteError(OSError):
    """An output could not be written."""


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        cause = "Its folder does not exist" if error.errno == errno.ENOENT else error.strerror or error
        raise WriteError(f"Cannot write {path}: {cause}.") from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and a request to terminate until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None]
    usual = {number: signal.signal(number, lambda each, _: caught.append(each)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
