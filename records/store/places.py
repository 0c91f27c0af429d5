"""Where a URI points, and how a failure to reach it is told.

Reading a local disk needs none of fsspec, whose import is a fifth of a command's start.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ShardsmithError

Uri = str | os.PathLike[str]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}
_CREDENTIALS = {
    **dict.fromkeys(
        ["s3", "s3a"], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, give"
    ),
    **dict.fromkeys(["gs", "gcs"], "GOOGLE_APPLICATION_CREDENTIALS or gcloud's login gives"),
}


def locate(uri: Uri) -> tuple[Any, str]:
    """The fsspec file system that holds `uri`, and the path within it."""
    import fsspec

    text = os.fspath(uri)
    if is_local(text):
        return fsspec.filesystem("file"), absolute(text)
    protocol = text.partition("://")[0]
    # Other processes write here too, so a remembered listing would be wrong.
    options: dict[str, Any] = {"use_listings_cache": False}
    if protocol in ("s3", "s3a"):
        # By default s3fs asks for a file's size before each read, and keeps only 10 connections.
        own = fsspec.config.conf.get("s3", {})
        options["max_concurrency"] = own.get("max_concurrency", 1)
        options["config_kwargs"] = {"max_pool_connections": 64} | own.get("config_kwargs", {})
    try:
        # A "::" is part of a name, and is hidden from fsspec, which would take it for a chain.
        fs, path = fsspec.url_to_fs(text.replace("::", "\0"), **options)
    except (ImportError, ValueError) as error:
        remedy = f"install shardsmith[{_EXTRAS[protocol]}]" if protocol in _EXTRAS else error
        raise ShardsmithError(f"{text}: cannot open {protocol}:// locations; {remedy}") from error
    except OSError as error:
        raise _unusable(text, error) from error
    return fs, path.replace("\0", "::")


@contextmanager
def explained(uri: Uri, *, writing: bool = False) -> Iterator[None]:
    """Adds the place and the remedy to a bucket's failure. As an OSError it is no fault of data."""
    try:
        yield
    except Exception as error:  # each cloud's client has errors of its own
        if not is_bucket(uri):
            raise
        # One with a `filename` is about a local file, of credentials.
        if not isinstance(error, FileNotFoundError) or error.filename:
            raise _unusable(uri, error) from error
        if writing:
            raise OSError(f"Cannot write {uri}: there is no such bucket. Create it.") from error
        raise


def _unusable(uri: Uri, error: Exception) -> OSError:
    remedy = _CREDENTIALS.get(os.fspath(uri).partition("://")[0], "fsspec's configuration gives")
    return OSError(
        f"Cannot use {uri}: {str(error).rstrip('.')}. Check the connection, and that {remedy} "
        "credentials with access to it."
    )


def is_bucket(uri: Uri) -> bool:
    """Whether `uri` is in S3 or Google Cloud Storage."""
    return os.fspath(uri).partition("://")[0] in _CREDENTIALS


def is_local(uri: Uri) -> bool:
    """Whether `uri` is on this machine's disks."""
    text = os.fspath(uri)
    return "://" not in text or text.startswith("file://")


def absolute(uri: Uri) -> str:
    """`uri` in a form that means the same in any working directory."""
    text = os.fspath(uri)
    if is_local(text):
        return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
    return text.rstrip("/")


def join(uri: Uri, *parts: str) -> str:
    """`parts` under `uri`."""
    return "/".join([os.fspath(uri).rstrip("/"), *parts]) if parts else os.fspath(uri)
