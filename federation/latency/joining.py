"""Bringing a federation together: start the hosts, agree on the columns, read the rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from fedslice.common.cluster import require_resources
from fedslice.common.errors import UserError
from fedslice.common.periods import as_seconds
from fedslice.common.progress import Notify, note
from fedslice.federation.latency.data.columns import Choice, choose
from fedslice.federation.latency.data.division import divide_file, read_slices
from fedslice.federation.latency.data.source import Source
from fedslice.federation.latency.data.survey import Survey, survey
from fedslice.federation.latency.model.schema import TIME_COLUMN, Schema
from fedslice.federation.latency.runtime.federation import Federation, HostedSlices
from fedslice.federation.latency.runtime.hosts import Host, HostLostError, LocalHost
from fedslice.federation.latency.runtime.manager import Loader, SliceManagers
from fedslice.federation.latency.sources import Data


@contextmanager
def open_federation(
    data: Data,
    *,
    notify: Notify | None = None,
    in_process: bool = False,
    schema: Schema | None = None,
) -> Iterator[tuple[Federation, Schema]]:
    """Start the slices' managers, which alone open their tables, and agree on the columns.

    Parameters
    ----------
    data
        The tables, and the roles of their columns.
    notify
        Called with each sentence that the user should read. By default they are logged.
    in_process
        Host the managers in this process, and not in actors of the running Ray.
    schema
        The columns of a model that is to be updated, so that there is nothing to agree on.

    Yields
    ------
    federation : Federation
        Runs tasks at the slices. `train` gives it the seed, the quorum and the other settings.
    schema : Schema
        The columns that were agreed on.

    Raises
    ------
    UserError
        If a table cannot be read, or the tables do not have the columns that are needed.
    """
    sources = [source.fetched(notify or note) for source in data.sources()]
    with ExitStack() as stack:
        hosts = [(LocalHost(), sources)] if in_process else _start_actors(sources, data)
        for host, _ in hosts:
            stack.callback(host.close)
        try:
            surveyed = hosts[:1] if data.divides_one_file else hosts
            choice = Choice(schema, None) if schema else _agree_on_columns(surveyed, data)
        except HostLostError as error:
            raise UserError(f"a slice manager was lost while it read its file: {error}") from error
        schema = _looking_ahead(choice.schema, data)
        loaders = _loaders([own for _, own in hosts], data, schema)
        hosted = [HostedSlices(host, load) for (host, _), load in zip(hosts, loaders, strict=True)]
        across_nodes = any(source.resource for source in sources)
        federation = Federation(hosted, across_nodes=across_nodes, notify=notify)
        _announce(choice, federation.notify)
        yield federation, schema


def _start_actors(sources: Sequence[Source], data: Data) -> Sequence[tuple[Host, list[Source]]]:
    """Start the actors, and return each with the sources that it hosts.

    A pinned slice has an actor of its own. The others share a few, which is much faster.
    """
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


def _looking_ahead(schema: Schema, data: Data) -> Schema:
    if data.horizon is None:
        return schema
    if not (schema.time_column or data.preset):
        raise UserError("`horizon` needs the rows' times; name their column with `time_column`")
    schema = replace(schema, time_column=schema.time_column or TIME_COLUMN)
    return schema.looking_ahead(as_seconds("`horizon`", data.horizon))


def _loaders(hosted: Sequence[list[Source]], data: Data, schema: Schema) -> list[Loader]:
    if not data.divides_one_file:
        named = [[replace(one, slice_column=schema.slice_column) for one in own] for own in hosted]
        return [partial(read_slices, own, data, schema) for own in named]
    return [
        partial(divide_file, own[0], data, schema, slice(start, None, len(hosted)))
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
