# Vehicles among small cells, where the strongest cell changes every few seconds.
preset: city
devices: 300
slot_s: 0.5
area_m: [1000, 1000]
sites: {layout: random, count: 29}
radio: {own_variation_db: 2}
measurement: {error_db: 1.2, position_error_m: 3}
mobility: {model: streets, block_m: 100, speed_mps: [5, 15]}
handoff_cost: {slice: 1, station: 3, both: 4}
