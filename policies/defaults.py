"""How much to train and compare. It imports nothing, so `--help` can show these at once."""

ROUNDS = 30
SEEDS = 3
EPISODES = 16
MILP_EPISODES = 2
