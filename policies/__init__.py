"""Access policies: the devices' double DQNs on RLlib, the baselines, and their evaluation."""
