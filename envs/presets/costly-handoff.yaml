# Handoffs cost about a slot's gain, so a policy must look ahead to know when one pays.
preset: paper
handoff_cost: {slice: 2, station: 6, both: 8}
