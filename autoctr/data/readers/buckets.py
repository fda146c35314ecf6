"""Objects in S3 and Google Cloud Storage, which are found as files and folders are."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from autoctr.config.locations import CREDENTIALS
from autoctr.errors import AutoCTRError

_FOLDER = -1
_PATIENCE = timedelta(seconds=10)  # Google's client would retry for 15 minutes
_ENDPOINTS = {"s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "gs": ("STORAGE_EMULATOR_HOST",)}
_DENIED = "ACCESS_DENIED|ACCESS_KEY|SIGNATURE|Token|PERMISSION_DENIED|UNAUTHENTICATED|OAuth2|[Cc]redentials"
_MISSING = "NO_SUCH_|NOT_FOUND|does not exist|not found"


class _DeniedError(AutoCTRError):
    pass


def _file_system(scheme: str, bucket: str) -> Any:
    from pyarrow import fs

    endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS[scheme])), None)
    if scheme == "s3":
        region = None if endpoint else fs.resolve_s3_region(bucket)
        return fs.S3FileSystem(
            endpoint_override=endpoint, region=region, connect_timeout=_PATIENCE.seconds / 2
        )
    if not endpoint:
        return fs.GcsFileSystem(retry_time_limit=_PATIENCE)
    protocol, _, host = endpoint.rpartition("://")
    return fs.GcsFileSystem(
        anonymous=True, scheme=protocol or "http", endpoint_override=host, retry_time_limit=_PATIENCE
    )


class Bucket:
    """It remembers what it has listed, so each reading of a log needs a new one."""

    def __init__(self, scheme: str, name: str) -> None:
        self.scheme, self.name = scheme, name
        self._sizes: dict[str, int | None] = {}  # by `bucket/key`
        self._children: dict[str, list[str]] = {}  # of the folders that are listed
        with self.explaining_errors(name):
            self.store = _file_system(scheme, name)

    @contextmanager
    def explaining_errors(self, path: str) -> Iterator[None]:
        """Only the code of a store's answer is passed on, because its words may repeat credentials."""
        failure = f"Cannot read {self.scheme}://{path}"
        try:
            yield
        except ImportError:
            raise AutoCTRError(f"{failure}: this pyarrow was built without it. Install PyPI's.") from None
        except (OSError, ValueError) as error:
            answer = str(error).replace(path.partition("/")[2] or self.name, "").replace(self.name, "")
            if re.search(_DENIED, answer):
                raise _DeniedError(
                    f"{failure}: access is denied, or there are no credentials. Set "
                    f"{CREDENTIALS[self.scheme]} for an account that may list and read it."
                ) from None
            if re.search(_MISSING, answer):
                raise AutoCTRError(f"{failure}: it does not exist. Check its name.") from None
            code = re.search(r"(?:AWS Error |Status\()([A-Z_]+(?: \(HTTP status \d+\))?)", answer)
            raise AutoCTRError(
                f"{failure}: the request failed{f' with {code[1]}' if code else ''}. Check the location, "
                f"the network, and {_ENDPOINTS[self.scheme][-1]} if you have set it."
            ) from None

    def size(self, path: str) -> int | None:
        """An object's bytes, `_FOLDER`, or None if there is neither."""
        if path not in self._sizes and path.rpartition("/")[0] not in self._children:
            with self.explaining_errors(path):
                found = self.store.get_file_info(path)
            self._sizes[path] = _FOLDER if found.type.name == "Directory" else found.size
        return self._sizes.get(path)

    def children(self, folder: str, *, is_deep: bool) -> list[str]:
        """A deep listing also answers for all the folders below, in a request for each thousand objects."""
        if folder not in self._children:
            from pyarrow import fs

            is_deep |= self.scheme == "gs"  # where Arrow's shallow listing leaves out the folders
            with self.explaining_errors(folder):
                found = self.store.get_file_info(fs.FileSelector(folder, True, is_deep))
            children: dict[str, set[str]] = {folder: set()}
            for one in found:
                path, size = one.path.rstrip("/"), one.size if one.is_file else _FOLDER
                while path.startswith(f"{folder}/"):  # Google lists no folders between
                    # Hadoop marks a folder with an empty object of its name.
                    self._sizes[path] = _FOLDER if path in children else size
                    parent, size = path.rpartition("/")[0], _FOLDER
                    children.setdefault(parent, set()).add(path)
                    path = parent
            self._children |= {parent: sorted(own) for parent, own in children.items()}
        return self._children[folder]


@dataclass(frozen=True)
class RemotePath:
    """As much of `Path` as it takes to find a log's files."""

    bucket: Bucket
    path: str  # `bucket/key`

    def __str__(self) -> str:
        return f"{self.bucket.scheme}://{self.path}"

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(self.bucket, f"{self.path}/{name}")

    @property
    def parts(self) -> tuple[str, ...]:
        return (f"{self.bucket.scheme}:", *self.path.split("/"))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> RemotePath:
        return RemotePath(self.bucket, self.path.rpartition("/")[0] or self.path)

    @property
    def size(self) -> int:
        return self.bucket.size(self.path) or 0

    def version(self) -> str | None:
        """What changes with every write, as the store says now. None if it has no such thing."""
        with self.bucket.explaining_errors(self.path):
            if self.bucket.scheme == "gs":
                info = self.bucket.store.get_file_info(self.path)
                return info.mtime_ns and f"{info.size} {info.mtime_ns}"
            with self.bucket.store.open_input_file(self.path) as opened:  # S3's times are whole seconds
                return (tag := opened.metadata().get("ETag")) and f"{opened.size()} {tag.decode()}"

    def resolve(self) -> RemotePath:
        return self

    def exists(self) -> bool:
        return self.bucket.size(self.path) is not None

    def is_file(self) -> bool:
        return self.bucket.size(self.path) not in (None, _FOLDER)

    def is_dir(self) -> bool:
        with suppress(_DeniedError):  # tables are looked for above the log, where one may have no rights
            return self.size == _FOLDER
        return False

    def is_missing(self) -> bool:
        with suppress(_DeniedError):
            return not self.exists()
        return False

    def iterdir(self, *, is_deep: bool = True) -> list[RemotePath]:
        return [RemotePath(self.bucket, one) for one in self.bucket.children(self.path, is_deep=is_deep)]

    def glob(self, pattern: str) -> Iterator[RemotePath]:
        """As `glob.glob` with `recursive`. Only the folders that the pattern leads to are listed."""
        name, _, rest = pattern.partition("/")
        if not re.search(r"[*?[]", name):
            child = self / name
            yield from child.glob(rest) if rest else [child] * child.exists()
        elif self.size == _FOLDER:
            children = self.iterdir(is_deep=name == "**")
            children = [one for one in children if name[0] == "." or not one.name.startswith(".")]
            if name == "**":
                yield from self.glob(rest or "*")
                rest = pattern
            for child in children:
                if fnmatchcase(child.name, name):
                    yield from child.glob(rest) if rest else [child]
