import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedslice.federation.secure_sum import FixedPoint, Party, add_words, neighbours


def agreed_parties(count):
    parties = [Party(f"slice-{index}") for index in range(count)]
    keys = {party.name: party.public_key for party in parties}
    for party in parties:
        party.agree(keys)
    return parties


@given(st.integers(1, 20), st.sampled_from([1e-3, 1.0, 1e12]), st.integers(0, 2**32))
def test_masked_and_plain_sums_agree(count, limit, seed):
    values = np.random.default_rng(seed).uniform(-limit, limit, (count, 7))
    values[:, 0], values[:, 1] = limit, -limit
    fixed_point = FixedPoint(limit, count)
    plain = [fixed_point.encode(row) for row in values]
    masked = [party.mask(row, 0) for party, row in zip(agreed_parties(count), plain, strict=True)]

    np.testing.assert_array_equal(add_words(masked), add_words(plain))
    total = fixed_point.decode(add_words(masked))
    np.testing.assert_allclose(total, values.sum(axis=0), rtol=0, atol=1e-13 * limit)


def test_a_message_or_a_sum_that_lacks_one_looks_like_fresh_noise():
    parties, zeros = agreed_parties(10), np.zeros(4000, np.uint64)
    first = [party.mask(zeros, 0) for party in parties]
    second = parties[0].mask(zeros, 1)
    for words in (first[0], add_words(first[1:]), first[0] - second):
        assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.01)
    assert not np.isin(second, first[0]).any()


def test_a_mask_is_never_used_twice():
    party, _ = agreed_parties(2)
    party.mask(np.zeros(1, np.uint64), 5)
    with pytest.raises(ValueError, match="already masked"):
        party.mask(np.ones(1, np.uint64), 5)


@pytest.mark.parametrize("count", [2, 7, 100])
def test_neighbours_are_mutual_and_few(count):
    names = [str(index) for index in range(count)]
    for name in names:
        assert len(neighbours(name, names)) == min(6, count - 1)
        assert all(name in neighbours(other, names) for other in neighbours(name, names))


@pytest.mark.parametrize("value", [11.0, np.nan, -np.inf])
def test_a_value_that_would_wrap_round_is_refused(value):
    with pytest.raises(OverflowError):
        FixedPoint(10, 3).encode(np.array([value]))
