"""The 802.11 chain, against the standard's own values and real recordings."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ice_nb as ice
from ice_nb.experiment.wifi import TEXTBOOK, bursts, read_packets
from ice_nb.links.wifi import (
    HT_MODES,
    POLARITY,
    Mode,
    Packet,
    interleaver,
    signal_bits,
    waveform,
    with_checksum,
)

RAW = Path(os.environ.get("ICE_NB_MEASURED") or "no folder") / "raw"


def test_values_from_the_standard():
    assert POLARITY[:16].tolist() == [1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, -1, 1, 1, -1, 1]
    signal = "".join(map(str, signal_bits(Mode(4, "3/4"), 100)))
    assert signal == "101100010011000000000000"
    assert interleaver(48, 4, 16)[:4].tolist() == [0, 13, 24, 37]


def recording(mode):
    rng = np.random.default_rng(0)
    packet = Packet(mode, with_checksum(rng.bytes(60)), (0, 1, 1, 0, 0, 0, 1))
    samples = np.convolve(np.pad(waveform(packet), 500), [0.5, 1j, 0, -0.3])
    samples = samples * np.exp(-2j * np.pi * 150e3 / 20e6 * np.arange(len(samples)))
    return packet, 300 * (samples + 0.02 * rng.normal(size=(len(samples), 2)) @ [1, 1j])


@pytest.mark.parametrize("mode", [Mode(1, "1/2"), Mode(6, "3/4"), HT_MODES[4]], ids=str)
@pytest.mark.parametrize("detect", [ice.detect, TEXTBOOK.detect], ids=["slot", "textbook"])
def test_a_packet_is_read_through_echoes_and_an_offset(mode, detect):
    packet, samples = recording(mode)
    assert read_packets(samples, detect) == [packet]


def test_a_damaged_or_cut_packet_is_not_returned():
    _, samples = recording(Mode(4, "1/2"))
    for end in (0, 100, 850, 1000):
        assert read_packets(samples[:end], ice.detect) == []
    samples[1000:1100] = 0
    assert len(list(bursts(samples))) == 1
    assert read_packets(samples, ice.detect) == []


@pytest.mark.skipif(not RAW.is_dir(), reason="ICE_NB_MEASURED must name a folder with raw/")
@pytest.mark.parametrize(
    "name, rates",
    [("conducted_dot11a_48mbps", {48: 9, 24: 8}), ("radiated_dot11n_65mbps", {65: 4, 24: 5})],
)
def test_real_recordings(name, rates):
    samples = np.fromfile(RAW / f"{name}.dat", "<i2").astype(np.float32).view(np.complex64)
    assert Counter(packet.mode.mbps for packet in read_packets(samples, ice.detect)) == rates
