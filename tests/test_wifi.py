"""The 802.11 chain, against the standard's own values and real recordings."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import ice_nb as ice
from ice_nb.experiment.wifi import TEXTBOOK, bursts, read_packets
from ice_nb.links import wifi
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
    header = "".join(map(str, signal_bits(Mode(4, "3/4"), 100)))
    assert header == "101100010011000000000000"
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
    assert "best match" in repr(read_packets(samples[:400], ice.detect))
    assert "ends before" in read_packets(samples[:1200], ice.detect).unread[0].why
    samples[1000:1100] = 0
    assert len(list(bursts(samples))) == 1
    packets = read_packets(samples, TEXTBOOK.detect)
    assert packets == [] and [one.why for one in packets.unread] == ["its checksum fails"]


MODES = [Mode(1, "1/2"), Mode(4, "1/2"), HT_MODES[5]] * 2


def six_packets(size=100, modes=MODES):
    rng = np.random.default_rng(0)
    sent = [Packet(mode, with_checksum(rng.bytes(size - 4))) for mode in modes]
    samples = np.concatenate([np.pad(waveform(packet), 200) for packet in sent])
    return sent, samples + 0.02 * rng.normal(size=(len(samples), 2)) @ [1, 1j]


@pytest.mark.parametrize(
    "dc, rate, offset_hz",
    [(10**0.5, 20, 0), (0, 25, 0), (0, 40, 0), (0, 20, 232e3), (3, 25, -232e3)],
)
def test_packets_are_read_as_radios_record_them(dc, rate, offset_hz):
    sent, samples = six_packets()
    samples = signal.resample(samples, len(samples) * rate // 20)
    samples = samples * np.exp(2j * np.pi * offset_hz / rate / 1e6 * np.arange(len(samples))) + dc
    packets = read_packets(samples, TEXTBOOK.detect, rate * 1e6)
    assert packets == sent and packets.unread == []


@pytest.mark.parametrize("ppm", [-40, 40])
def test_long_packets_survive_a_clock_offset(ppm):
    sent, samples = six_packets(1500, [Mode(1, "1/2"), Mode(6, "3/4"), HT_MODES[3]])
    samples = signal.resample(np.pad(samples, (0, 75_000 - len(samples))), 75_000 + 3 * ppm // 40)
    assert read_packets(samples, TEXTBOOK.detect) == sent


@pytest.mark.parametrize("bit, feature", [(31, "the short guard interval"), (3, "several streams")])
def test_unsupported_packets_are_counted(monkeypatch, bit, feature):
    plain = wifi.ht_bits

    def with_feature(mode, length):
        bits = plain(mode, length)
        bits[bit] = 1
        bits[34:42] = wifi._crc8(list(bits[:34]))
        return bits

    monkeypatch.setattr(wifi, "ht_bits", with_feature)
    sent, samples = six_packets()
    packets = read_packets(samples, TEXTBOOK.detect)
    assert packets == [packet for packet in sent if not packet.mode.ht]
    assert [one.why for one in packets.unread] == [f"unsupported: it uses {feature}"] * 2
    assert "2 not read: unsupported" in repr(packets)


@pytest.mark.skipif(not RAW.is_dir(), reason="ICE_NB_MEASURED must name a folder with raw/")
@pytest.mark.parametrize(
    "name, rates",
    [("conducted_dot11a_48mbps", {48: 9, 24: 8}), ("radiated_dot11n_65mbps", {65: 4, 24: 6})],
)
def test_real_recordings(name, rates):
    samples = np.fromfile(RAW / f"{name}.dat", "<i2").astype(np.float32).view(np.complex64)
    assert Counter(packet.mode.mbps for packet in read_packets(samples, ice.detect)) == rates


@pytest.mark.parametrize("snr_db", [20, 40, 60])
def test_clean_bpsk_packets_are_read(snr_db):
    rng = np.random.default_rng(snr_db)
    packet = Packet(HT_MODES[0], with_checksum(rng.bytes(396)), (0, 1, 1, 0, 0, 0, 1))
    samples = waveform(packet)
    size = samples.std() * 10 ** (-snr_db / 20) / 2**0.5
    samples = np.pad(samples, 500)
    samples = samples + size * rng.normal(size=(len(samples), 2)) @ [1, 1j]
    assert read_packets(samples, ice.detect) == [packet]
