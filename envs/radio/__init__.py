"""The radio channel: its models, the parts that they are made of, and SINR."""
