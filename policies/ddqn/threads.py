"""How many threads the stacked networks deserve."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_DEVICES_PER_THREAD = 500  # with fewer, threads spend their time waiting for one another


@contextmanager
def threads_for(devices: int) -> Iterator[None]:
    former = torch.get_num_threads()
    torch.set_num_threads(min(former, max(devices // _DEVICES_PER_THREAD, 1)))
    try:
        yield
    finally:
        torch.set_num_threads(former)
