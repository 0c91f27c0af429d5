"""Where jobs run. Beam takes seconds to import, so it is loaded only to make a pipeline."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..errors import ShardsmithError, option
from ..store import storage
from .cluster import Cluster, cluster_args, split_beam_args

if TYPE_CHECKING:
    import apache_beam as beam


class Runner:
    """Runs the jobs of one piece of work: on Beam, or for `Runner()` here, one after another.

    Args:
        beam_args: Beam's own flags, such as `--direct_num_workers=4`.
        cluster: the address of a Dask scheduler, on whose workers the jobs run.
        make_pipeline: makes each pipeline instead, as a TFX executor does, unless it is for Dask.
    """

    def __init__(
        self,
        beam_args: Iterable[str] = (),
        *,
        cluster: str | None = None,
        make_pipeline: Callable[[], beam.Pipeline] | None = None,
    ) -> None:
        for_dask, self._beam_args = split_beam_args([*cluster_args(cluster), *beam_args])
        if cluster and not make_pipeline and any(a.startswith("--runner") for a in self._beam_args):
            raise ShardsmithError(
                f"{option('cluster')} and another Beam runner exclude each other."
            )
        self._cluster = Cluster(tuple(for_dask)) if for_dask else None
        self._make_pipeline = make_pipeline

    def check(self, *uris: storage.Uri, functions: Iterable[str | None] = ()) -> None:
        """Raises if a cluster cannot be used, or a worker lacks these places or dotted paths."""
        if self._cluster:
            modules = [re.sub(r":.*|\.\w+$", "", path) for path in functions if path]
            self._cluster.check(map(storage.absolute, uris), modules)

    def pipeline(self) -> beam.Pipeline:
        """A new, empty pipeline, which runs at the end of its `with` block."""
        import apache_beam as beam

        if self._make_pipeline:
            return self._make_pipeline()
        return beam.Pipeline(argv=local_beam_args(self._beam_args))

    def each(self, function: Callable[[int], None], count: int) -> None:
        """Calls `function(0)` to `function(count - 1)`, each at least once and in any order."""
        if self._cluster:
            self._cluster.each(function, count)
            return
        if not self._beam_args and not self._make_pipeline:
            # Beam's own local runner would do just this, after seconds of starting.
            for index in range(count):
                function(index)
            return
        import apache_beam as beam

        with self.pipeline() as pipeline:
            _ = (
                pipeline
                | "ListJobs" >> beam.Create(range(count), reshuffle=False)
                | "SpreadJobs" >> beam.Reshuffle()
                | "RunJobs" >> beam.Map(function)
            )


def local_beam_args(args: Iterable[str]) -> list[str]:
    """`args` with a runner named: Beam's default one downloads a program when it starts."""
    args = list(args)
    has_runner = any(re.match(r"--runner(=|$)", arg) for arg in args)
    return args if has_runner else [*args, "--runner=FnApiRunner"]
