# The same vehicles under 19 macro sites of three sectors. The bandwidth sets the load, at which
# tuned a3 serves 80 to 90% of devices.
preset: streets
area_m: [1900, 2200]
sites: {layout: hexagonal, count: 19, spacing_m: 500, sectors: 3}
radio: {model: uma, power_dbm: 49, bandwidth_mhz: 40}
