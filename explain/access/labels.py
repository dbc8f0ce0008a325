"""How metrics, methods and features appear to readers."""

import itertools
from collections.abc import Iterable

from fedslice.explain.web import plots

METRICS = {
    "reward": "Reward under the objective (per slot)",
    "efficiency": "Efficiency (bit/s/Hz, summed over devices)",
    "bound_share": "Share of the bound",
    "net_reward": "Reward net of federation cost (per slot)",
    "throughput_mbps": "Throughput (Mbit/s)",
    "fifth_percentile_mbps": "Fifth-percentile device (Mbit/s)",
    "spectral_efficiency": "Spectral efficiency (bit/s/Hz)",
    "served_share": "Served share",
    "fairness": "Fairness (Jain's index of service)",
    "handoff_cost": "Handoff cost (per slot)",
    "handoffs_slice": "Handoffs of slice (per slot)",
    "handoffs_station": "Handoffs of station (per slot)",
    "handoffs_both": "Handoffs of both (per slot)",
    "handovers_per_km": "Handovers (per km)",
    "link_failures": "Link failures (per slot)",
    "handover_failures": "Handover failures (per slot)",
    "drops": "Drops (per slot)",
    "ping_pongs": "Ping-pongs (per slot)",
    "bytes_sent": "Bytes sent (per slot)",
    "decision_ms": "Decision time (ms per slot)",
}

LOWER_IS_BETTER = {
    "handoff_cost",
    "handoffs_slice",
    "handoffs_station",
    "handoffs_both",
    "handovers_per_km",
    "link_failures",
    "handover_failures",
    "drops",
    "ping_pongs",
    "bytes_sent",
    "decision_ms",
}

#: What `observation: paper` puts in the place of these features. It leaves the others empty.
PAPER_FEATURES = {
    "share of the pool needed": "size of the pool",
    "room in the pool": "free bandwidth in the pool",
    "handoff cost": "handoff cost",
    "is unserved": "is unserved",
}
_FEATURE_LABELS = {"immediate gain": "gain less handoff cost", "is unserved": "being unserved"}

_COLOURS = {
    "fdrl": plots.BLUE,
    "fdrl-priced": plots.SKY,
    "hdrl": plots.GREEN,
    "dac": plots.ORANGE,
    "cac": plots.PURPLE,
    "gac": plots.VERMILLION,
    "a3": plots.BLACK,
    "a3-floor": "#5D3A9B",
    "greedy": "#777777",
    "greedy-map": "#B2467C",
    "ppo": "#117777",
    "milp": "#8C6D00",
}
_SPARE_COLOURS = ["#999933", "#882255", "#44AA99", "#332288"]


def method_colours(methods: Iterable[str]) -> dict[str, str]:
    """Give built-in methods their usual colours, and the others those that are left."""
    methods = list(methods)
    left = [colour for name, colour in _COLOURS.items() if name not in methods] + _SPARE_COLOURS
    spare = itertools.cycle(left)
    return {method: _COLOURS.get(method) or next(spare) for method in methods}


def feature_label(name: str) -> str:
    return _FEATURE_LABELS.get(name, name)
