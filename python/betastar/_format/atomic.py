"""Writing a file so that it is either complete or as it was."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import IO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once the block ends without error.

    As with `open`, a symbolic link is followed and an existing file keeps its permissions.
    """
    name = os.fsdecode(path)
    target = os.path.realpath(name)
    if os.path.isdir(target) or name.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    mode = os.stat(target).st_mode if os.path.exists(target) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file", name)
    if mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    draft = os.path.join(os.path.dirname(target), f".betastar-{os.urandom(8).hex()}.tmp")
    try:
        with open(
            draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o666 if mode is None else 0o600)
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, name) from None
        raise
