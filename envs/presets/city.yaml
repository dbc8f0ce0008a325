# A dense city centre. Set sites.file and mobility.file to put your own network in its place.
preset: paper
devices: 2000
area_m: [2000, 1300]
sites: {layout: random, count: 125, positions_m: []}
radio: {model: umi, power_dbm: 44, bandwidth_mhz: 100, carrier_ghz: 3.5}
mobility: {model: waypoints, speed_mps: [0.5, 10]}
spread: {slices_per_station: 4, core_mbps_per_mhz: 4}
slices:
  - {core_delay_ms: 10, rate_mbps: 6}
  - {core_delay_ms: 15, rate_mbps: 10}
  - {core_delay_ms: 20, rate_mbps: 7}
  - {core_delay_ms: 25, rate_mbps: 10}
  - {core_delay_ms: 30, rate_mbps: 10}
