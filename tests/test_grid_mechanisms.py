"""Each mechanism of the slot receiver has a case, which goes well with it and badly without.

A case's score is its bit cross-entropy over that of the known channel, with a floor under both.
"""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import softplus

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection.grids.detector import GridDetector
from ice_nb.detection.grids.rounds import settle

FLOOR = 2e-3  # Nats for each bit. Below this, the ratio is decided by a few bits
CORE = ice.Receiver(GridDetector(), "Without wrappers")  # They would hide what is missing
ONE_PILOT = {"pilot_symbols": [2]}


def draw(channel, constellation, snr_db, slots=8, subcarriers=96, neighbour=None, **pattern):
    grid = ice.comb_grid(subcarriers, streams=channel.streams, **pattern)
    link = ice.Link(channel, constellation, snr_db)
    return link.sample_slots(slots, grid, seed=0, neighbour=neighbour, inr_db=15)


def noise_like(y):
    return torch.randn(y.shape, dtype=y.dtype, generator=generator(1))


def with_gains(slots, h):
    "The same symbols and noise through other gains."
    return replace(slots, h=h, y=slots.y + (h - slots.h) * slots.x[..., None])


def ordinary():
    return draw(ice.Multipath(2), "16qam", 10)


def one_direction():
    slots = draw(ice.Multipath(16, 1000), "16qam", -3)
    steering = torch.exp(1j * torch.arange(16.0))
    return with_gains(slots, slots.h[..., :1] * steering)


def neighbour():
    return draw(ice.Multipath(4), "16qam", 10, 4, 144, neighbour=ice.Multipath(4, 300, 1))


def moving_neighbour():
    return draw(ice.Multipath(2), "qpsk", 8, neighbour=ice.Multipath(2, 300, 40))


def many_antennas():
    return draw(ice.Multipath(32), "16qam", -4, subcarriers=12)


def offset():
    channel = ice.FrequencyOffset(ice.Multipath(2, speed=3), 0.05)
    return draw(channel, "qpsk", 0)


def offset_with_one_pilot():
    channel = ice.FrequencyOffset(ice.Multipath(2, speed=3), 0.06)
    return draw(channel, "64qam", 22, **ONE_PILOT)


def phase_noise():
    return draw(ice.PhaseNoise(ice.Multipath(2, speed=3), 6), "16qam", 9)


def phase_jumps():
    return draw(ice.PhaseNoise(ice.Multipath(2, speed=3), 8), "256qam", 30)


def fast_with_one_pilot():
    return draw(ice.Multipath(2, speed=45), "64qam", 22, 16, **ONE_PILOT)


def creeping():
    return draw(ice.Multipath(1, 60, (50, 85)), "256qam", 26, subcarriers=216)


def weak():
    return draw(ice.Multipath(1, 30, speed=3), "qpsk", -3, 32, 48)


def far_from_the_pilots():
    return draw(ice.Multipath(1, speed=(60, 90)), "256qam", 22, subcarriers=48, **ONE_PILOT)


def damaged(change):
    "Slots whose damaged elements are left out of the score."
    slots = draw(ice.Multipath(2), "64qam", 20)
    y = slots.y.clone()
    change(y)
    return slots, y


def clicks():
    return damaged(lambda y: y[:, 3::4, 5::16].mul_(30))


def burst():
    return damaged(lambda y: y[:, 6].add_(3 * noise_like(y[:, 6])))


def dropped_pilots():
    return damaged(lambda y: y[:, 2].zero_())


def roll_off():
    slots = draw(ice.Multipath(1, 50, speed=1), "256qam", 32, subcarriers=52)
    from_edge = torch.minimum(torch.arange(52), torch.arange(52).flip(0))
    return with_gains(slots, slots.h * (1 - 0.5 * torch.exp(-from_edge / 2))[:, None])


def four_streams():
    return draw(ice.Multipath(4, 100, speed=3, streams=4), "16qam", 20, 4, 48)


def score(case):
    made = case()
    slots, y = made if isinstance(made, tuple) else (made, made.y)
    whole = (y == slots.y).all(-1)[:, slots.grid.data]
    found = CORE.detect(y, slots.grid, slots.constellation)
    if slots.grid.streams > 2:  # Too many to list, so compare with honest LLRs of the same size
        reference = softplus(-found.llr.abs()) + found.llr.abs() * (-found.llr.abs()).sigmoid()
    else:
        reference = softplus((1 - 2 * slots.bits) * ice.detect_known_channel(slots).llr)
    entropy = softplus((1 - 2 * slots.bits) * found.llr)
    return float((entropy[whole].mean() + FLOOR) / (reference[whole].mean() + FLOOR))


def identity(field, shares, squares):
    return torch.eye(shares.shape[-1], dtype=torch.complex64)


def no_rounds(slots, layout, most_rounds):
    return settle(slots, layout, 0 * most_rounds)


def first(value, *others):
    return value


def no_turn(phases, *others):
    return torch.zeros_like(phases)


def no_offset(h, times):
    return torch.zeros(len(h))


def no_blind_offset(angles, scores, lags):
    return torch.zeros(len(scores))


def no_jumps(angles, scores, turns):
    return torch.zeros_like(turns)


NO_CONTEXT = {"pilots.context_step": first, "messages.context_step": first}
# For each: its case, a score that it stays below and passes without it, and what takes it out.
MECHANISMS = {
    "rounds on the data": (ordinary, 1.035, {"windows.settle": no_rounds}),
    "context step": (ordinary, 1.035, NO_CONTEXT),
    "hurdle": (weak, 1.05, {"context.HIGHEST_HURDLE": 0, "context.LEAST_HURDLE": 0}),
    "antenna covariance": (one_direction, 1.06, {"context._antenna_shape": identity}),
    "bands of noise": (neighbour, 1.9, {"noise.BAND": 1000}),
    "narrow pools of noise": (neighbour, 1.9, {"noise.REACHES": [6]}),
    "leak": (moving_neighbour, 3.5, {"messages.LEAK": 0}),
    "flattened noise": (many_antennas, 1.3, {"noise.flattened": first}),
    "frequency offset": (offset, 1.05, {"pilots.frequency_offset": no_offset}),
    "blind offset": (offset_with_one_pilot, 1.2, {"rounds.blind_offset": no_blind_offset}),
    "phase step": (phase_noise, 1.07, {"progress.phase_step": no_turn}),
    "phase jumps": (phase_jumps, 1.3, {"rounds.jumps": no_jumps}),
    "gate": (fast_with_one_pilot, 1.11, {"messages.GATE": 0}),
    "reach": (fast_with_one_pilot, 1.11, {"messages.REACH": math.inf}),
    "creeping": (creeping, 1.19, {"rounds.USUAL_ROUNDS": math.inf}),
    "tempering": (far_from_the_pilots, 3.04, {"rounds.tempered": first}),
    "clicks": (clicks, 1.2, {"messages.CLICK": math.inf}),
    "bursts": (burst, 1.2, {"messages.EXCESS_CHANCE": math.inf}),
    "erasures": (dropped_pilots, 1.2, {"progress.ERASED": 0}),
    "edges of the band": (roll_off, 1.4, {"context.EDGE_POWER": 0}),
    "linear fallback": (four_streams, 1.5, {"symbols.FALLBACK": 1e-30}),
}


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_case_needs_its_mechanism(name, monkeypatch):
    case, bound, removals = MECHANISMS[name]
    with_it = score(case)
    for target, value in removals.items():
        monkeypatch.setattr(f"ice_nb.detection.grids.{target}", value)
    assert with_it < bound < score(case)
