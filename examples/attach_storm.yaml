# Half the stations of a district go dark for two seconds. Their devices must all register anew.
preset: city
devices: 500
slots: 130
area_m: [900, 700]
sites: {layout: hexagonal, count: 30}
mobility: {speed_mps: [0, 2]}
outages:
  - {stations: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14], start_slot: 80, end_slot: 82}
registration:
  model: ../runs/real
  slices:
    - {limits: {cpu_limit: 0.5, ram_limit: 512M}, background_load: 100}
