"""How few pilots a slot needs: the loss in dB, and what arrives after the 5G decoder.

    python studies/pilot_share.py    # results/pilot_share

A slot is 24 blocks of 16-QAM on two antennas, and holds one codeword of rate 1/2. Its pilots lie on
a staggered lattice in four of its symbols, and every other element is data. All shares of pilots
meet the same channels and noise. LMMSE is told the channel's statistics and the SNR. The data-aided
one is told the same, and also learns from its soft symbols.
"""

import pandas as pd
import torch
import typer
from torch import Tensor

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.experiment.slot_scores import KNOWN, bit_llr
from ice_nb.links.link import Slots
from ice_nb.links.standard import borrowed
from ice_nb.posterior import power
from ice_nb.signals import llr
from ice_nb.studies.ldpc import quick
from ice_nb.studies.radios import behind_db
from ice_nb.training.results import Experiment

SEED = 13
SNR_DB = 5.5  # The known channel loses about a tenth of its blocks here
RATE = 0.5
SUBCARRIERS = 288
PILOT_SYMBOLS = (1, 5, 8, 12)
SPACINGS = (96, 48, 29, 14, 6, 2)  # In subcarriers: from 0.3% of the elements to 14%
DRAWS = 2000  # Of the channel, from which the data-aided receiver has its covariances
FAINTEST = 0.01  # The least energy in a mode that it keeps: a thirtieth of one sample's noise
ROUNDS = 64  # On other slots, the sparsest lattice still gained a little from 16 rounds to 32


def lattice(spacing: int) -> ice.Grid:
    "Each symbol's pilots are a quarter of the spacing above those of the last."
    dense = ice.comb_grid(SUBCARRIERS, pilot_symbols=PILOT_SYMBOLS).pilots
    is_pilot = torch.zeros(dense.shape[:2], dtype=torch.bool)
    for turn, symbol in enumerate(PILOT_SYMBOLS):
        is_pilot[symbol, (2 * turn + 1) * spacing // 8 :: spacing] = True
    return ice.Grid(dense * is_pilot[..., None], ~is_pilot)


def channel_modes(link: ice.Link) -> Tensor:
    "`(elements, modes)`. With independent weights of unit power, they have the link's covariance."
    h = link.sample_slots(DRAWS, lattice(SPACINGS[0]), seed=SEED + 1).h

    def root(axis: int) -> Tensor:
        draws = h.movedim(axis, -1).flatten(0, 2)
        values, vectors = torch.linalg.eigh(draws.T @ draws.conj() / len(draws))
        return (vectors * values.clamp_min(0).sqrt()).contiguous()

    modes = torch.kron(root(1), root(2))
    return modes[:, power(modes).sum(0) > FAINTEST]


def data_aided(slots: Slots, modes: Tensor) -> Tensor:
    "The LLRs after `ROUNDS` of LMMSE on the whole slot, each from the last one's soft symbols."
    data = slots.grid.data.flatten()
    points = slots.constellation.points.to(modes)
    found = []
    for y, noise_var in zip(slots.y.flatten(1, 2), slots.noise_var.tolist(), strict=True):
        x = slots.grid.pilots.flatten().to(modes).clone()
        energy = power(x)
        for _ in range(1 + ROUNDS):
            precision = energy / noise_var
            natural = y * x.conj()[:, None] / noise_var
            curvature = modes.mH @ (precision[:, None] * modes)
            gain = modes @ torch.linalg.inv(torch.eye(len(curvature)) + curvature)
            mean = gain @ (modes.mH @ natural)
            variance = (gain * modes.conj()).sum(1, keepdim=True).real

            # A symbol is scored by the channel that all the other elements give.
            others = 1 - variance * precision[:, None]
            h = ((mean - variance * natural) / others)[data]
            spread = noise_var + (variance / others)[data] * power(points)
            misfit = power(y[data][:, None] - h[:, None] * points[:, None]).sum(2)
            log_p = (-misfit / spread - y.shape[1] * spread.log()).log_softmax(1)
            x[data] = log_p.exp().to(points) @ points
            energy[data] = log_p.exp() @ power(points)
        found.append(llr(log_p))
    return torch.stack(found)


def rows(link: ice.Link, modes: Tensor, spacing: int, count: int) -> list[dict]:
    "One for each receiver."
    grid = lattice(spacing)
    bits = link.constellation.bits
    n = bits * int(grid.data.sum())
    with borrowed("cpu") as phy:
        encoder = phy.fec.ldpc.LDPC5GEncoder(round(RATE * n), n, bits)
        decoder = quick(phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=20))
    messages = torch.randint(2, (count, encoder.k), generator=generator(SEED, 1)).float()
    slots = link.sample_slots(count, grid, seed=SEED, bits=encoder(messages).view(count, -1, bits))

    receivers = {
        "Slot receiver": ice.detect,
        "Slot model": ice.load("slots"),
        "LMMSE": ice.baseline("lmmse", link),
    }
    llrs = {KNOWN: ice.detect_known_channel(slots).llr}
    llrs |= {name: bit_llr(receiver, slots) for name, receiver in receivers.items()}
    llrs["Data-aided LMMSE"] = data_aided(slots, modes)
    table = []
    for (name, ratios), behind in zip(llrs.items(), behind_db(slots, *llrs.values()), strict=True):
        decoded = int((decoder(ratios.flatten(1)) == messages).all(1).sum())
        row = {"receiver": name, "share": 1 - float(grid.data.float().mean()), "behind_db": behind}
        row |= {"decoded": decoded, "bits_per_element": encoder.k / grid.data.numel()}
        table.append(row)
    return table


def main(slots: int = 150, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    spacings, slots = (SPACINGS[-1:], 1) if smoke else (SPACINGS, slots)
    link = ice.Link(ice.Multipath(2, delay_spread_ns=100), "16qam", SNR_DB)
    modes = channel_modes(link)
    table = pd.DataFrame(row for spacing in spacings for row in rows(link, modes, spacing, slots))
    print(table.to_string())
    run.write("pilot_share", table, SEED, slots=slots, snr_db=SNR_DB)


if __name__ == "__main__":
    typer.run(main)
