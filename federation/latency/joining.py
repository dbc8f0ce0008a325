"""Bringing a federation together: start the hosts, agree on the columns, read the rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from fedslice.common.cluster import require_resources
from fedslice.common.errors import UserError
from fedslice.federation.latency.data.columns import Choice, choose
from fedslice.federation.latency.data.division import divide_file, read_slices
from fedslice.federation.latency.data.survey import Survey, survey
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.runtime.federation import Federation, HostedSlices, Notify
from fedslice.federation.latency.runtime.hosts import Host, HostLostError, LocalHost
from fedslice.federation.latency.runtime.manager import Loader, SliceManagers
from fedslice.federation.latency.sources import Data, Source


@contextmanager
def open_federation(
    data: Data,
    seed: int = 0,
    *,
    secure: bool = True,
    quorum: int | None = None,
    notify: Notify | None = None,
    in_process: bool = False,
) -> Iterator[tuple[Federation, Schema]]:
    """Slices in actors of the running Ray, which alone open the files, or else in this process."""
    sources = data.sources()
    with ExitStack() as stack:
        hosts = [(LocalHost(), sources)] if in_process else _start_actors(sources, data)
        for host, _ in hosts:
            stack.callback(host.close)
        try:
            choice = _agree_on_columns(hosts[:1] if data.divides_one_file else hosts, data)
            loaders = _loaders([own for _, own in hosts], data, choice.schema, seed)
            placements = [
                HostedSlices(host, load) for (host, _), load in zip(hosts, loaders, strict=True)
            ]
            federation = Federation(placements, secure=secure, quorum=quorum, notify=notify)
        except HostLostError as error:
            raise UserError(f"a slice manager was lost while it read its file: {error}") from error
        _announce(choice, federation.notify)
        yield federation, choice.schema


def _start_actors(sources: Sequence[Source], data: Data) -> Sequence[tuple[Host, list[Source]]]:
    """A pinned slice has an actor of its own. The others share a few, which is much faster."""
    from fedslice.federation.latency.runtime.actors import ActorHost, shared_host_count

    pinned = [source for source in sources if source.resource]
    for source in pinned:
        require_resources({str(source.resource): 0.001}, f"slice '{source.name}'")
    free, count = [source for source in sources if not source.resource], shared_host_count()
    if data.divides_one_file:
        shared = [free] * min(count, data.slices or count)
    else:
        shared = [free[start::count] for start in range(min(count, len(free)))]
    return [(ActorHost(own[0].resource), own) for own in shared + [[each] for each in pinned]]


def _agree_on_columns(hosts: Sequence[tuple[Host, list[Source]]], data: Data) -> Choice:
    started = [host.start(partial(_survey_files, own, data)) for host, own in hosts]
    surveys = {name: each for result in started for name, each in result().items()}
    return choose(surveys, data)


def _survey_files(sources: Sequence[Source], data: Data, _: SliceManagers) -> dict[str, Survey]:
    return {source.name: survey(source.read(), data) for source in sources}


def _loaders(hosted: Sequence[list[Source]], data: Data, schema: Schema, seed: int) -> list[Loader]:
    if not data.divides_one_file:
        return [partial(read_slices, own, data, schema, seed) for own in hosted]
    return [
        partial(divide_file, own[0], data, schema, seed, slice(start, None, len(hosted)))
        for start, own in enumerate(hosted)
    ]


def _announce(choice: Choice, notify: Notify) -> None:
    for sentence in choice.notes:
        notify(sentence)
    if choice.passed_over is None:
        return
    notify(f"Features taken: {', '.join(choice.schema.feature_names)}.")
    for reason in dict.fromkeys(choice.passed_over.values()):
        names = [name for name, why in choice.passed_over.items() if why == reason]
        notify(f"Not taken ({reason}): {', '.join(names)}.")
