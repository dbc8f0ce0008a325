# A dense city centre. Set sites.file and mobility.file to put your own network in its place.
preset: paper
devices: 2000
area_m: [2000, 1300]
sites: {layout: random, count: 125}
radio: {model: umi, power_dbm: 44, bandwidth_mhz: 100, carrier_ghz: 3.5}
mobility: {model: waypoints, speed_mps: [0.5, 10]}
spread: {slices_per_station: 4, core_mbps_per_mhz: 4}
# The paper's services and slices at 1.5 times the rates.
services:
  - {name: interactive, demand_mbps: [3, 6], delay_budget_ms: [20, 30]}
  - {name: streaming, demand_mbps: [6, 10.5], delay_budget_ms: [30, 50]}
  - {name: broadband, demand_mbps: [10.5, 15], delay_budget_ms: [50, 80]}
slices:
  - {core_delay_ms: 10, rate_mbps: 9}
  - {core_delay_ms: 15, rate_mbps: 15}
  - {core_delay_ms: 20, rate_mbps: 10.5}
  - {core_delay_ms: 25, rate_mbps: 15}
  - {core_delay_ms: 30, rate_mbps: 15}
# Efficiency alone would leave a fast device at a cell edge unserved sooner than hand it over.
served_bonus: 1
