# The same calibration for the urban micro (street canyon) channel.
preset: 3gpp-uma
sites: {spacing_m: 200}
radio: {model: umi, power_dbm: 44}
mobility: {clearance_m: 10}
