# Liu et al., section V. The stations and the slices are one fixed draw of what the paper randomises.
devices: 50
area_m: [1060, 1060]
sites:
  positions_m: [[301, 205], [146, 669], [877, 372], [823, 855]]
services:
  - {name: interactive, demand_mbps: [2, 4], delay_budget_ms: [20, 30]}
  - {name: streaming, demand_mbps: [4, 7], delay_budget_ms: [30, 50]}
  - {name: broadband, demand_mbps: [7, 10], delay_budget_ms: [50, 80]}
slices:
  - {core_delay_ms: 10, rate_mbps: 6, core_mbps: 86, bandwidth_mhz: [5.1, 7.5, 5.4, 3.5]}
  - {core_delay_ms: 15, rate_mbps: 10, core_mbps: 52, bandwidth_mhz: [0, 3.5, 5.1, 4.4]}
  - {core_delay_ms: 20, rate_mbps: 7, core_mbps: 62, bandwidth_mhz: [6.4, 0, 3.6, 5.5]}
  - {core_delay_ms: 25, rate_mbps: 10, core_mbps: 54, bandwidth_mhz: [3.1, 3.9, 0, 6.6]}
  - {core_delay_ms: 30, rate_mbps: 10, core_mbps: 66, bandwidth_mhz: [5.4, 5.1, 5.9, 0]}
