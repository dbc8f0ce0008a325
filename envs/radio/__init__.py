"""The radio channel: path loss, shadowing and SINR."""
