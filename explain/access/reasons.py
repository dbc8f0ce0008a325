"""The plain cause of what a device did in a slot: why it went unserved, moved or stayed."""

from dataclasses import dataclass

import numpy as np

from fedslice.envs.candidates import NO_PAIR, UNSERVED
from fedslice.envs.causes import CAUSE_WORDS, Cause
from fedslice.explain.access.choices import Pair, SlotChoices

_NOT_REFUSED = (Cause.GRANTED, Cause.DID_NOT_ASK, Cause.NO_USABLE_PAIR)


@dataclass(frozen=True)
class Reason:
    """`kind` is a cause of the trace in lower case, or one of these:

    `handoff_not_worth`, `wait_not_worth`, `price_too_high`, `prefers_waiting`: it valued no other
    pair above what it had. `pays_now`, `pays_later`: it valued its new pair above its former one.
    `best_pair`: it has the pair that it valued most. `not_selected`: a pair that it valued more
    had room, and was not given to it.
    """

    kind: str
    pair: Pair | None  # that the reason is about
    words: str  # a clause that can follow "because"
    detail: str = ""  # a sentence with the figures


def find_reason(choices: SlotChoices, device: int) -> Reason:
    """Return why a device that is present got what it got."""
    cause, got = Cause(choices.step.outcome.cause[0, device]), int(choices.got[device])
    if cause not in _NOT_REFUSED:
        return _refused(choices, device, cause)
    if got == UNSERVED:
        return _asked_for_nothing(choices, device)
    former = choices.former(device)
    if former is not None and former != got:
        return _moved(choices, device, former, got)
    if former is None and choices.step.outcome.handoff_kind[0, device]:
        return Reason("weak_signal", None, "it had moved out of reach of its former station")
    return _stayed(choices, device, got)


def _refused(choices: SlotChoices, device: int, cause: Cause) -> Reason:
    asked = int(choices.asked[device])
    pair = None if asked == UNSERVED else choices.pair(device, asked)
    detail = f"It had asked for {pair}." if pair else ""
    if cause in (Cause.NO_BANDWIDTH, Cause.WEAK_SIGNAL) and pair:
        true = choices.step.truth.sinr_of_device(device, pair.station)
        found = f"the signal was {10 * np.log10(true):.1f}" if true else "it moved out of reach"
        expected = f"{choices.sinr_db(device, asked):.1f} dB"
        detail = f"It had asked for {pair}, expecting {expected}, and {found}."
    return Reason(cause.name.lower(), pair, CAUSE_WORDS[cause], detail)


def _asked_for_nothing(choices: SlotChoices, device: int) -> Reason:
    pairs = [c for c in choices.ranked(device) if c != UNSERVED]
    if not pairs:
        return _no_pair_allowed(choices, device)
    if choices.values[device, pairs[0]] > choices.values[device, UNSERVED]:
        return _missed(choices, device, pairs[0], "the pair that it valued most")
    return _not_worth(choices, device, pairs[0])


def _no_pair_allowed(choices: SlotChoices, device: int) -> Reason:
    """Tell of the pair that came nearest: the strongest of those on a slice that fits."""
    order = (Cause.WEAK_SIGNAL, Cause.STATION_DOWN, Cause.SLICE_UNFIT)
    listed = np.flatnonzero(choices.options.slice[device] != NO_PAIR).tolist()
    found = {c: hindrance for c in listed if (hindrance := choices.hindrance(device, c))}
    if not found:
        return Reason("no_usable_pair", None, "none of its strongest stations carries a slice")
    nearest = min(found, key=lambda c: (order.index(found[c].cause), -choices.sinr_db(device, c)))
    pair, hindrance = choices.pair(device, nearest), found[nearest]
    words = {
        Cause.WEAK_SIGNAL: "its signal was too weak for any slice that fits it",
        Cause.STATION_DOWN: "every nearby station with a slice that fits it was down",
        Cause.SLICE_UNFIT: "no slice at its strongest stations meets its rate and delay budget",
    }[hindrance.cause]
    return Reason(hindrance.cause.name.lower(), pair, words, f"On {pair}, {hindrance.words}.")


def _missed(choices: SlotChoices, device: int, candidate: int, role: str) -> Reason:
    """Say why the device does not have a pair that it would have liked, or that it had."""
    pair, hindrance = choices.pair(device, candidate), choices.hindrance(device, candidate)
    if hindrance is None:
        chooser = "the third party's scheme" if choices.joint else "the policy"
        words = f"{chooser} did not give it {role}"
        return Reason("not_selected", pair, words, f"There was room left on {pair}.")
    words = {
        Cause.NO_BANDWIDTH: f"there was no room on {role}",
        Cause.NO_CORE: f"there was no room in the core for {role}",
        Cause.STATION_DOWN: f"the station of {role} was down",
        Cause.SLICE_UNFIT: f"{role} no longer met its rate or its delay budget",
        Cause.WEAK_SIGNAL: f"the signal was too weak on {role}",
    }[hindrance.cause]
    return Reason(hindrance.cause.name.lower(), pair, words, f"On {pair}, {hindrance.words}.")


def _not_worth(choices: SlotChoices, device: int, best: int) -> Reason:
    """Say why the best of the allowed pairs seemed worse than going unserved."""
    at, options, pair = (device, best), choices.options, choices.pair(device, best)
    gain, cost, wait_slots = options.gain[at], options.handoff_cost[at], options.wait_slots[at]
    if choices.sees_gains and cost > gain:
        detail = f"Moving to {pair} would cost {cost:.1f} and gain {gain:.1f} a slot."
        return Reason("handoff_not_worth", pair, "the handoff costs more than it gains", detail)
    if choices.sees_gains and wait_slots > 0:
        detail = f"It expected to wait {wait_slots:.1f} slots to register for {pair}."
        return Reason("wait_not_worth", pair, "registering was not worth the wait", detail)
    if (price := choices.prices[device] * options.need_mhz[at]) > gain - cost >= 0:
        detail = f"On {pair} it would pay {price:.1f} and gain {gain - cost:.1f}."
        return Reason("price_too_high", pair, "the bandwidth costs more than it gains", detail)
    detail = f"Its network valued no pair above going unserved; {pair} came nearest."
    return Reason("prefers_waiting", pair, "it expected to earn more by waiting", detail)


def _moved(choices: SlotChoices, device: int, former: int, got: int) -> Reason:
    options, values, pair = choices.options, choices.values[device], choices.pair(device, former)
    if values[got] <= values[former] or not options.allowed[device, former]:
        return _missed(choices, device, former, "its former pair")
    if not choices.sees_gains:
        return Reason("pays_later", pair, "it expected to earn more there")
    gain, before = options.gain[device, [got, former]]
    cost = options.handoff_cost[device, got]
    signal = f"{choices.sinr_db(device, got):.1f} dB against {choices.sinr_db(device, former):.1f}"
    detail = (
        f"At {signal}, it gains {gain:.1f} a slot against {before:.1f}, for a cost of {cost:.1f}."
    )
    if gain - cost > before:
        return Reason("pays_now", pair, "the handoff gains more than it costs", detail)
    if choices.hindrance(device, former):
        return _missed(choices, device, former, "its former pair")
    return Reason("pays_later", pair, "it expected the handoff to pay in later slots", detail)


def _stayed(choices: SlotChoices, device: int, got: int) -> Reason:
    """Explain a device that kept its pair, or took its first."""
    options = choices.options
    best = next(c for c in choices.ranked(device) if c != UNSERVED)
    if choices.values[device, best] > choices.values[device, got]:
        return _missed(choices, device, best, "the pair that it valued most")
    richest = int(options.gain[device].argmax())
    more = options.gain[device, richest] - options.gain[device, got]
    if choices.sees_gains and 0 < more < (cost := options.handoff_cost[device, richest]):
        pair = choices.pair(device, richest)
        detail = f"Moving to {pair} would cost {cost:.1f} and gain {more:.2g} more a slot."
        return Reason("handoff_not_worth", pair, "a handoff costs more than it gains", detail)
    return Reason("best_pair", choices.pair(device, got), "it valued that pair most")
