"""How metrics and methods appear to readers."""

import zlib

from fedslice.explain.web import plots

METRICS = {
    "efficiency": "Efficiency (bit/s/Hz, summed over devices)",
    "reward": "Reward under the objective (per slot)",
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
    "milp": "#8C6D00",
}


def method_colour(method: str) -> str:
    """The same in every figure. Markers and line styles tell apart those that share one."""
    spare = list(_COLOURS.values())[1:]
    return _COLOURS.get(method) or spare[zlib.crc32(method.encode()) % len(spare)]
