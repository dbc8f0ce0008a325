import tracemalloc

import numpy as np
import pandas as pd

import fedslice


def test_six_controls_of_24_levels_are_searched_in_little_memory():
    random, controls = np.random.default_rng(0), [*"abcdef"]
    frame = pd.DataFrame(random.integers(1, 25, (20_000, 6)), columns=controls)
    frame["users"] = random.integers(1, 100, len(frame))
    frame["delay"] = frame.users / frame[controls].sum(axis=1)
    model = fedslice.train_latency(
        frame, target="delay", controls=controls, load="users", rounds=150, summaries=False
    )
    tracemalloc.start()
    advice = fedslice.advise(model, {"users": 50}, sla=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200e6  # all the mixes would take 10 GB
    assert 50 <= sum(advice.recommendation.values()) <= 65  # it takes 50
