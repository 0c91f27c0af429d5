"""A Dask cluster as the place where jobs run: its Beam flags, and a look before work starts."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import importlib.util
import pickle
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..errors import ShardsmithError, option
from ..store import storage

if TYPE_CHECKING:
    from distributed import Client

_ADDRESS = "--dask_client_address="
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 10
# On a worker, the users' modules as they were when it imported them.
_imported: dict[str, bytes | None] = {}


def cluster_args(address: str | None) -> list[str]:
    """The Beam flags that stand for `cluster=address`."""
    if address is not None and not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d{1,5}/?", address):
        raise ShardsmithError(
            f"{option('cluster', address)} must be a Dask scheduler's address, as tcp://HOST:PORT."
        )
    return [_ADDRESS + address.rstrip("/")] if address else []


def split_beam_args(args: Iterable[str]) -> tuple[list[str], list[str]]:
    """The flags that are for Dask, and the others.

    Beam's Dask runner has no tagged outputs and computes only a pipeline's last step, so it can run
    shard jobs, but not TFT's analyzers, TFDV or TFMA. Those get the other flags.
    """
    joined: list[str] = []
    for arg in args:
        if joined and re.fullmatch(r"--(runner|dask_\w+)", joined[-1]) and arg[:1] != "-":
            joined[-1] += f"={arg}"
        else:
            joined.append(arg)
    dask = [arg for arg in joined if re.match(r"--dask_|--runner=.*dask", arg, re.IGNORECASE)]
    return dask, [arg for arg in joined if arg not in dask]


@dataclass
class Cluster:
    """`flags` are Beam's for Dask. Without an address among them, a local cluster starts."""

    flags: tuple[str, ...]
    _has_our_release: bool = False
    _seen: set[str] = field(default_factory=set)

    @property
    def address(self) -> str | None:
        found = (flag.removeprefix(_ADDRESS) for flag in self.flags if flag.startswith(_ADDRESS))
        return next(found, None)

    def check(self, uris: Iterable[str], modules: Collection[str] = ()) -> None:
        """Raises unless there are workers, each with this release, `modules` and a view of `uris`.

        No question is asked twice. What this machine lacks too is left for its user to report.
        """
        if importlib.util.find_spec("distributed") is None:
            raise ShardsmithError("A Dask cluster needs shardsmith's [dask] extra; install it.")
        if self.address is None:
            return
        new = [uri for uri in dict.fromkeys(uris) if uri not in self._seen and storage.exists(uri)]
        if self._has_our_release and not new and not modules:
            return
        import distributed

        with (
            self._explained(),
            distributed.Client(self.address, timeout=_CONNECT_SECONDS) as client,
        ):
            if not self._has_our_release:
                self._check_workers(client)
                self._has_our_release = True
            _check_view(client, new)
            self._seen.update(new)
            for module in modules:
                _check_module(client, module)

    def _check_workers(self, client: Client) -> None:
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        # A function of the standard library, since a worker may lack ours altogether.
        versions = client.run(importlib.metadata.version, "shardsmith", on_error="return")
        if not versions:
            raise ShardsmithError(
                f"The scheduler at {self.address} has no workers. Start some with "
                f"`dask worker {self.address}`."
            )
        own = importlib.metadata.version("shardsmith")
        for worker, version in versions.items():
            if version != own:
                found = f"Shardsmith {version}" if isinstance(version, str) else "no Shardsmith"
                raise ShardsmithError(
                    f"The worker at {worker} has {found}, and this machine has {own}. Install "
                    "the same release on every worker, and start them again."
                )

    def each(self, function: Callable[[int], None], count: int) -> None:
        """Calls `function(0)` to `function(count - 1)` on the workers, each as one Dask task."""
        import cloudpickle
        import distributed
        from apache_beam.runners.dask.dask_runner import DaskOptions

        # Beam's own Dask runner refuses to start in a notebook, so only its flags are used.
        given = DaskOptions(list(self.flags)).get_all_options(drop_default=True, current_only=True)
        for name in given.keys() & {"npartitions", "partition_size", "lazy_side_inputs"}:
            raise ShardsmithError(f"--dask_{name} has no effect, since each shard is one task.")
        call = functools.partial(_call, cloudpickle.dumps(function))
        with self._explained(), distributed.Client(**given, set_as_default=False) as client:
            client.gather(client.map(call, range(count), pure=False))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise ShardsmithError(
                f"One shard ended {error.allowed_failures + 1} workers in a row, the last at "
                f"{error.last_worker.address}. See their logs; start them with --memory-limit 0."
            ) from error
        except (OSError, CancelledError) as error:
            raise ShardsmithError(
                f"No Dask scheduler answers at {self.address}. Start one with `dask scheduler`, or "
                f"correct {option('cluster')}."
            ) from error


def _call(pickled: bytes, index: int) -> None:
    """Dask unpacks a task on the scheduler too, which would stand still to import TensorFlow."""
    try:
        pickle.loads(pickled)(index)
    except OSError as error:  # which the launcher would take for a lost scheduler
        raise ShardsmithError(f"On a worker: {error}") from None


def _check_view(client: Client, uris: list[str]) -> None:
    for worker, unseen in client.run(_first_unseen, uris).items():
        if unseen:
            raise ShardsmithError(
                f"The worker at {worker} cannot see {unseen}. Use a bucket for which the workers "
                "have keys, or a folder that is mounted at the same path on every machine."
            )


def _first_unseen(uris: list[str]) -> str | None:
    for uri in uris:
        try:
            if not storage.exists(uri):
                return uri
        except (ShardsmithError, OSError) as error:
            return f"{uri} ({error})"
    return None


def _check_module(client: Client, module: str) -> None:
    if (own := _source_on_disk(module)) is None:
        return
    for worker, source in client.run(_source_in_use, module).items():
        if source != own:
            found = "no" if source is None else "another version of the"
            raise ShardsmithError(
                f"The worker at {worker} has {found} module {module!r}. Install this machine's "
                "there, or put it on the workers' PYTHONPATH, and start them again."
            )


def _source_on_disk(module: str) -> bytes | None:
    with contextlib.suppress(ImportError, ValueError, OSError):
        if (spec := importlib.util.find_spec(module)) and spec.origin:
            return storage.read_bytes(spec.origin)
    return None


def _source_in_use(module: str) -> bytes | None:
    """A worker outlives a run, and goes on with the code that it imported for an earlier one."""
    if module not in sys.modules or module not in _imported:
        _imported[module] = _source_on_disk(module)
    return _imported[module]
