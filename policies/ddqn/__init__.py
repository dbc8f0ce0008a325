"""Each device's own double DQN: the mathematics, with no Ray in it."""
