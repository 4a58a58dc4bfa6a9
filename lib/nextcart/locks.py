"""Named locks within an output folder. A killed holder never blocks the next one for long."""

import fcntl
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nextcart import storage
from nextcart.console import log

LEASE_SECONDS, RENEWAL_SECONDS = 120.0, 15.0
RETRY_SECONDS = 2.0


@contextmanager
def lock(output: str, name: str) -> Iterator[None]:
    has_waited = False
    while True:
        with attempt(output, name) as is_held:
            if is_held:
                yield
                return
        if not has_waited:
            log.info("      waiting for another process to finish with %s", name)
        has_waited = True
        time.sleep(random.uniform(0.5, 1) * RETRY_SECONDS)


@contextmanager
def attempt(output: str, name: str) -> Iterator[bool]:
    """Take the lock if it is free, and say whether it was."""
    with (_file_lock if storage.is_local(output) else _lease)(f"{output}/.locks/{name}") as is_held:
        yield is_held


@contextmanager
def _file_lock(path: str) -> Iterator[bool]:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            is_held = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        try:
            yield is_held
        finally:
            if is_held:
                os.unlink(path)


@contextmanager
def _lease(folder: str) -> Iterator[bool]:
    """Write a claim, then look for others. Of two that overlap, at least one sees the other and withdraws."""
    claim, done = f"{folder}/{uuid.uuid4().hex}", threading.Event()
    renewal = threading.Thread(target=_renew, args=(claim, done), daemon=True)
    _stamp(claim)
    renewal.start()
    try:
        yield not any(_is_live(other) for other in storage.children(folder) if other != claim)
    finally:
        done.set()
        renewal.join()
        storage.remove(claim)


def _stamp(claim: str) -> None:
    storage.write_bytes(claim, str(time.time()).encode())


def _stamp_of(claim: str) -> bytes:
    filesystem, path = storage.locate(claim)
    return bytes(filesystem.cat_file(path))  # in one request, as a renewal may replace it


def _is_live(claim: str) -> bool:
    with suppress(FileNotFoundError):
        if time.time() - float(_stamp_of(claim)) < LEASE_SECONDS:
            return True
        storage.remove(claim)
    return False


def _renew(claim: str, done: threading.Event) -> None:
    renewed = time.time()
    while not done.wait(RENEWAL_SECONDS):
        if time.time() - renewed >= LEASE_SECONDS:
            log.error("lost the lock %s, which another process may now hold", claim)
            os._exit(1)
        try:
            _stamp(claim)
            renewed = time.time()
        except Exception as error:
            log.warning("could not renew the lock %s: %s", claim, error)
