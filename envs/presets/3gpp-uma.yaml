# The large-scale calibration of 3GPP TR 38.901, table 7.8-1, for the urban macro channel at 6 GHz.
# The standard sets no traffic, so services and slices are those of `city`.
preset: city
devices: 570
sites: {layout: hexagonal, count: 19, spacing_m: 500, sectors: 3, wrap_around: true}
radio:
  model: uma
  power_dbm: 49
  carrier_ghz: 6
  bandwidth_mhz: 20
  noise_figure_db: 9
  antenna_elements: 10
  tilt_deg: 12
  indoor_share: 0.8
  own_variation_db: 0
  redraw_place: true
mobility: {model: still, clearance_m: 35}
