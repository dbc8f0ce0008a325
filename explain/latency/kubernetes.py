"""Advice as a Kubernetes patch. Nothing here reaches a cluster."""

import math
import re
from typing import Any

import yaml

from fedslice.common import units
from fedslice.common.errors import UserError
from fedslice.explain.latency.advice import Advice
from fedslice.federation.latency.model.sizing import MEMORY_WORDS

_CPU_WORDS = {"cpu", "cpus", "vcpu", "vcpus", "cores"}
_REPLICA_WORDS = {"replicas", "pods", "instances"}
_CONTAINER = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def kubernetes_patch(advice: Advice, container: str | None = None) -> str:
    """Write the limits that `advise` recommends as a container's `resources`, in YAML.

    A control's name says what it sets: cpu, memory or ram, or replicas; with `request` in it, the
    request and not the limit. A request that is no control is set to its limit, since the
    prediction holds only if the container gets that much. Values are rounded up.

    Parameters
    ----------
    advice
        What `advise` returned.
    container
        With the container's name, the result is a whole strategic merge patch for a Deployment or
        a StatefulSet, as `kubectl patch --patch-file` takes.

    Returns
    -------
    str
        The patch, under the advice's reason as a comment.

    Raises
    ------
    UserError
        If nothing is recommended, or a control has no place in the patch or no unit.
    """
    if not isinstance(advice, Advice):
        raise UserError(f"`advice` must be what `advise` returns, not {type(advice).__name__}")
    if advice.recommendation is None:
        raise UserError(f"there is no patch. {advice.reason}")
    if container is not None and not _CONTAINER.fullmatch(container):
        raise UserError(f"`container` {container[:100]!r} is not a name that Kubernetes allows")

    resources: dict[str, dict[str, str]] = {"limits": {}, "requests": {}}
    workload: dict[str, Any] = {}
    for name, value in advice.recommendation.items():
        words = set(units.name_words(name))
        if words & _REPLICA_WORDS:
            workload["replicas"] = _rounded_up(value)
            continue
        resource, quantity = _quantity(name, value, advice.units.get(name, ""))
        section = resources["requests" if words & {"request", "requests"} else "limits"]
        if resource in section:
            raise UserError(f"the control '{name}' sets {resource}, and so does another")
        section[resource] = quantity
    resources["requests"] = resources["limits"] | resources["requests"]

    patch: dict[str, Any] = {"resources": {key: own for key, own in resources.items() if own}}
    if container:
        pod = {"spec": {"containers": [{"name": container, **patch}]}}
        patch = {"spec": workload | {"template": pod}}
    elif workload:
        raise UserError("replicas lie outside `resources`; name the `container` for a whole patch")
    # Slices' names are the user's text, and a line break in one would end the comment.
    comment = "".join(each if each.isprintable() else " " for each in advice.reason)
    return f"# {comment}\n{yaml.safe_dump(patch, sort_keys=False)}"


def _quantity(name: str, value: float, unit: str) -> tuple[str, str]:
    """Return the resource that a control sets, and its value as Kubernetes writes it."""
    words, dimension = set(units.name_words(name)), units.dimension_of(unit)
    if dimension == units.PROCESSORS or (words & _CPU_WORDS and not unit):
        return "cpu", f"{_rounded_up(value * units.unit_ratio(unit or 'CPUs', 'millicores'))}m"
    if words & MEMORY_WORDS and dimension == units.SIZE:
        return "memory", f"{_rounded_up(value * units.unit_ratio(unit, 'MiB'))}Mi"
    if words & MEMORY_WORDS:
        raise UserError(
            f"the control '{name}' has no unit of size; train with one in the column's name, as "
            "in memory_limit_bytes"
        )
    raise UserError(f"the control '{name}' is not named for cpu, memory or replicas")


def _rounded_up(value: float) -> int:
    return math.ceil(round(value, 6))
