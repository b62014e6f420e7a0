"""The slot receiver inside Sionna's links, checked against Sionna's own transmitters."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.interop.sionna_block import DecoderFeedback, streams_to_read
from ice_nb.links.standard import borrowed
from ice_nb.signals import as_constellation, bits_of, symbols_of
from ice_nb.studies.rivals import best_scale, bit_cross_entropy, covariances, known, sionna_llrs
from ice_nb.studies.uplink import SPACING_HZ, UPLINKS, Fading, Simulator, Uplink

pytestmark = pytest.mark.skipif(find_spec("sionna") is None, reason="needs the sionna extra")


@pytest.fixture
def phy():
    with borrowed("cpu") as module:
        yield module


def pusch(phy, ports, dmrs=None, blocks=2, mcs=14, antenna_ports=None, symbols=14, **options):
    "A transmitter with one user for each list in `ports`."
    configs = []
    for number, own in enumerate(ports):
        config = phy.nr.PUSCHConfig(n_rnti=number + 1)
        config.num_layers = len(own)
        config.num_antenna_ports = antenna_ports or len(own)
        if antenna_ports:
            config.precoding = "codebook"
            config.tpmi = 2
        config.symbol_allocation = [0, symbols]
        config.carrier.n_size_grid = blocks
        config.tb.mcs_index = mcs
        for name, value in ({"additional_position": 1} | (dmrs or {})).items():
            setattr(config.dmrs, name, value)
        config.dmrs.dmrs_port_set = own
        configs.append(config)
    return phy.nr.PUSCHTransmitter(configs, **options)


def through_a_channel(phy, x, resource_grid, noise_var, antennas=8):
    "Each transmit antenna in `x` gets its own TDL channel to one receiver."
    model = phy.channel.tr38901.TDL(
        "A", 100e-9, 3.5e9, max_speed=3.0, num_rx_ant=antennas, num_tx_ant=x.shape[1] * x.shape[2]
    )
    return phy.channel.OFDMChannel(model, resource_grid)(x.flatten(1, 2)[:, None], noise_var)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"ports": [[0]], "mcs": 4}, id="one user"),
        pytest.param({"ports": [[0], [1]]}, id="cover code in frequency"),
        pytest.param({"ports": [[0], [4]], "dmrs": {"length": 2}}, id="cover code in time"),
        pytest.param({"ports": [[0], [2]], "dmrs": {"config_type": 2}}, id="type 2"),
        pytest.param(
            {"ports": [[0, 1]], "dmrs": {"num_cdm_groups_without_data": 1}, "mcs": 20},
            id="data beside pilots",
        ),
        pytest.param({"ports": [[0, 1]], "antenna_ports": 4}, id="precoding"),
        pytest.param({"ports": [[0]], "symbols": 6}, id="short slot"),
        pytest.param({"ports": [[0, 1], [2, 3]]}, id="two users of two layers"),
    ],
)
def test_a_pusch_receiver_decodes(phy, settings):
    transmitter = pusch(phy, **settings)
    x, bits = transmitter(2)
    y = through_a_channel(phy, x, transmitter.resource_grid, 0.02)
    detector = ice.SionnaDetector(transmitter)
    receiver = phy.nr.PUSCHReceiver(transmitter, detector.skip, detector)
    assert receiver(y, 0.02).equal(bits)


def test_a_pusch_receiver_in_the_time_domain(phy):
    transmitter = pusch(phy, [[0]], output_domain="time")
    x, bits = transmitter(2)
    y = phy.channel.AWGN()(x + 0.5j * x.roll(1, -1), 0.003)
    detector = ice.SionnaDetector(transmitter)
    receiver = phy.nr.PUSCHReceiver(transmitter, None, detector, input_domain="time", l_min=0)
    assert receiver(y, 0.003).equal(bits)


def guarded(phy, **options):
    layout = {"num_guard_carriers": (3, 4), "dc_null": True, "pilot_ofdm_symbol_indices": [1, 6]}
    return phy.ofdm.ResourceGrid(8, 32, 30e3, pilot_pattern="kronecker", **layout, **options)


def send(phy, resource_grid, constellation):
    streams = (resource_grid.num_tx, resource_grid.num_streams_per_tx)
    length = resource_grid.num_data_symbols * constellation.num_bits_per_symbol
    bits = phy.mapping.BinarySource()([2, *streams, length])
    symbols = phy.mapping.Mapper(constellation=constellation)(bits)
    return phy.ofdm.ResourceGridMapper(resource_grid)(symbols), bits


def test_the_grid_holds_what_sionna_sends(phy):
    resource_grid = guarded(phy, num_tx=2, num_streams_per_tx=2)
    x, _ = send(phy, resource_grid, phy.mapping.Constellation("qam", 2))
    sent = x[0].flatten(0, 1).permute(1, 2, 0)
    grid = ice.grid_from_sionna(resource_grid)
    assert grid.data.sum() == resource_grid.num_data_symbols
    assert (sent[grid.data] != 0).all()
    torch.testing.assert_close(grid.pilots[~grid.data], sent[~grid.data])


@pytest.mark.parametrize("precision", ["single", "double"])
def test_llrs_are_laid_out_as_sionnas_with_guard_carriers(phy, precision):
    phy.config.precision = precision
    resource_grid = guarded(phy, num_tx=2, num_streams_per_tx=2)
    x, bits = send(phy, resource_grid, phy.mapping.Constellation("qam", 4))
    y = through_a_channel(phy, x, resource_grid, 1e-3)
    llr = ice.SionnaDetector(resource_grid, "16qam")(y)
    assert llr.dtype == bits.dtype
    assert (llr > 0).equal(bits.bool())


def test_sionnas_custom_constellations_keep_their_labels(phy):
    points = torch.polar(torch.ones(8), torch.tensor([3.0, 0, 6, 1, 7, 2, 5, 4]) * torch.pi / 4)
    constellation = phy.mapping.Constellation("custom", 3, points=points)
    resource_grid = guarded(phy)
    x, bits = send(phy, resource_grid, constellation)
    y = through_a_channel(phy, x, resource_grid, 0.01)
    assert (ice.SionnaDetector(resource_grid, constellation)(y) > 0).equal(bits.bool())


def test_each_receiver_detects_its_own_streams(phy):
    resource_grid = guarded(phy, num_tx=2)
    x, bits = send(phy, resource_grid, phy.mapping.Constellation("qam", 2))
    heard = [x * torch.tensor(gains).view(2, 1, 1, 1) for gains in ([0.1, 1], [1, 0.1])]
    y = torch.cat([through_a_channel(phy, part, resource_grid, 0.01) for part in heard], 1)
    crossed = phy.mimo.StreamManagement(np.array([[0, 1], [1, 0]]), 1)
    assert (ice.SionnaDetector(resource_grid, "qpsk", crossed)(y) > 0).equal(bits.bool())
    with pytest.raises(ValueError, match="stream_management"):
        ice.SionnaDetector(resource_grid, "qpsk")(y)


def default_llr(phy, resource_grid, management, y, noise_var, bits):
    "From Sionna's default receiver: least squares, straight lines and LMMSE."
    h_hat, err_var = phy.ofdm.LSChannelEstimator(resource_grid, "lin")(y, noise_var)
    detector = phy.ofdm.LinearDetector(
        "lmmse", "bit", "app", resource_grid, management, "qam", bits
    )
    return detector(y, h_hat, err_var, torch.tensor(noise_var))


@pytest.mark.parametrize(
    "cells, streams, antennas, leak",
    [(2, 1, 2, 1), (2, 1, 2, 0), (2, 1, 1, 0.1), (2, 2, 2, 0.1), (3, 2, 8, 1), (1, 6, 8, 0)],
)
def test_cells_are_read_no_worse_than_by_sionnas_default(phy, cells, streams, antennas, leak):
    layout = {"pilot_pattern": "kronecker", "pilot_ofdm_symbol_indices": [2, 11]}
    resource_grid = phy.ofdm.ResourceGrid(14, 48, 30e3, cells, streams, **layout)
    x, bits = send(phy, resource_grid, phy.mapping.Constellation("qam", 4))
    heard = [x * gains.view(-1, 1, 1, 1) for gains in leak + (1 - leak) * torch.eye(cells)]
    y = torch.cat(
        [through_a_channel(phy, each, resource_grid, 0.01, antennas) for each in heard], 1
    )
    management = phy.mimo.StreamManagement(np.eye(cells, dtype=int), streams)
    ours = ice.SionnaDetector(resource_grid, "16qam", management)(y)
    theirs = default_llr(phy, resource_grid, management, y, 0.01, 4)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    assert loss(ours, bits) <= loss(theirs, bits) + 1e-4


def test_a_neighbour_with_our_pilots_is_left_as_interference(phy):
    mask = torch.zeros(3, 1, 4, 12)
    mask[:, :, 0] = 1
    pilots = torch.ones(3, 1, 12) + 0j
    pilots[2, 0, ::2] = -1
    pattern = phy.ofdm.PilotPattern(mask, pilots)
    assert streams_to_read(phy.ofdm.ResourceGrid(4, 12, 30e3, 3, pilot_pattern=pattern), [1]) == [
        1,
        2,
    ]


@pytest.mark.parametrize("plan", ["halves", "data on the other's pilots", "shared"])
@pytest.mark.parametrize("sizes", [(4, 4), (2, 6)])
def test_users_have_their_own_elements_and_constellations(phy, plan, sizes):
    resource_grid = guarded(phy, num_tx=2)
    if plan != "shared":
        pilots = torch.zeros(2, 1, 14, 48, dtype=torch.complex64)
        mask = torch.zeros(pilots.shape, dtype=torch.bool)
        if plan == "halves":
            pilots[0, :, [2, 11], :24] = pilots[1, :, [2, 11], 24:] = 1
            mask[0, ..., 24:] = mask[1, ..., :24] = True
        else:
            pilots[0, :, [2, 11]] = pilots[1, :, [3, 10]] = 1
        mask |= pilots != 0
        pattern = phy.ofdm.PilotPattern(mask, pilots[mask].view(2, 1, -1))
        resource_grid = phy.ofdm.ResourceGrid(14, 48, 30e3, num_tx=2, pilot_pattern=pattern)
    constellations = [phy.mapping.Constellation("qam", size) for size in sizes]
    sent = [send(phy, resource_grid, each) for each in constellations]
    x = torch.stack([each[:, user] for user, (each, _) in enumerate(sent)], 1)
    y = through_a_channel(phy, x, resource_grid, 1e-3)
    detector = ice.SionnaDetector(resource_grid, constellations)
    llr = detector(y, prior=detector(y).clamp(-1, 1))
    for user, (_, bits) in enumerate(sent):
        assert (llr[:, user, :, : bits.shape[-1]] > 0).equal(bits[:, user].bool())
        assert not llr[:, user, :, bits.shape[-1] :].any()


@pytest.mark.parametrize("output", ["bit", "symbol"])
@pytest.mark.parametrize("hard_out", [False, True])
def test_it_is_called_and_answers_as_sionnas_detector_with_a_prior(phy, output, hard_out):
    points = 3 * phy.mapping.Constellation("qam", 4).points
    constellation = phy.mapping.Constellation("custom", 4, points=points)
    resource_grid = guarded(phy)
    x, _ = send(phy, resource_grid, constellation)
    y = through_a_channel(phy, x, resource_grid, 1e-3, 2)
    h_hat, err_var = phy.ofdm.LSChannelEstimator(resource_grid, "lin")(y, 1e-3)
    data = resource_grid.num_data_symbols
    prior = torch.zeros(2, 1, 1, *((4 * data,) if output == "bit" else (data, 16)))
    management = phy.mimo.StreamManagement(np.ones((1, 1), int), 1)
    theirs = phy.ofdm.MaximumLikelihoodDetectorWithPrior(
        output, "app", resource_grid, management, "custom", 4, constellation, hard_out
    )(y, h_hat, prior, err_var, torch.tensor(1e-3))
    options = {"output": output, "hard_out": hard_out}
    detector = ice.SionnaDetector(resource_grid, constellation, **options).to("cpu")
    ours = detector(y, h_hat, prior, err_var, 1e-3)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    decide = torch.sign if output == "bit" else partial(torch.argmax, dim=-1)
    assert ours.equal(theirs) if hard_out else decide(ours).equal(decide(theirs))


def test_a_prior_counts_wherever_it_is_passed(phy):
    resource_grid = guarded(phy)
    x, bits = send(phy, resource_grid, phy.mapping.Constellation("qam", 4))
    y = through_a_channel(phy, x, resource_grid, 0.3, 2)
    prior = 30 * (2 * bits - 1)
    detector = ice.SionnaDetector(resource_grid, "16qam", hard_out=True)
    assert not detector(y, None, None, 0.3).equal(bits)
    assert detector(y, None, prior, None, 0.3).equal(bits)
    assert detector(y, None, None, 0.3, prior).equal(bits)
    labels = symbols_of(bits.unflatten(-1, (-1, 4)))
    logits = 30.0 * torch.nn.functional.one_hot(labels, 16)
    detector = ice.SionnaDetector(resource_grid, "16qam", output="symbol", hard_out=True)
    assert detector(y, prior=logits).equal(labels.int())


def test_feedback_finds_erased_bits_across_layers_and_unequal_code_blocks(phy):
    dmrs = {"config_type": 2, "additional_position": 0, "num_cdm_groups_without_data": 1}
    transmitter = pusch(phy, [[0, 1]], dmrs, blocks=41, mcs=9)
    encoder = transmitter._tb_encoder
    assert len(set(encoder.cw_lengths.tolist())) == 2
    x, _ = transmitter(1)
    symbols = x[..., ice.grid_from_sionna(transmitter.resource_grid).data]
    signs = phy.mapping.Demapper("maxlog", "qam", 2)(symbols, 0.1).sign()
    erased = torch.rand(signs.shape, generator=generator(0)) < 0.1
    extrinsic, _ = DecoderFeedback(transmitter)(8 * signs * ~erased)
    assert extrinsic[erased].sign().equal(signs[erased])


def test_the_decoder_in_the_loop_sharpens_the_llrs():
    simulator = Simulator(replace(UPLINKS["Two users"], blocks=2, antennas=2))
    sent = simulator.sample(6, seed=0)
    once, thrice = (ice.SionnaDetector(simulator.transmitter, passes=n) for n in (1, 3))
    before = bit_cross_entropy(once(sent.y(13)), sent.coded_bits)
    after = bit_cross_entropy(thrice(sent.y(13)), sent.coded_bits)
    assert after.median() < 0.8 * before.median()


def test_a_prior_on_one_stream_helps_the_other_and_is_not_returned():
    simulator = Simulator(replace(UPLINKS["Two users"], blocks=2, antennas=2))
    sent = simulator.sample(6, seed=0)
    detector = ice.SionnaDetector(simulator.transmitter)
    prior = 20 * (2 * sent.coded_bits - 1)
    prior[:, 1] = 0
    alone = detector(sent.y(8))
    helped = detector(sent.y(8), prior=prior)
    second = sent.coded_bits[:, 1]
    before = bit_cross_entropy(alone[:, 1], second).mean()
    assert bit_cross_entropy(helped[:, 1], second).mean() < 0.8 * before
    assert ((helped > 0) != sent.coded_bits)[:, 0].float().mean() > 0.01


def test_inside_a_compiled_link(phy):
    resource_grid = guarded(phy)
    x, bits = send(phy, resource_grid, phy.mapping.Constellation("qam", 2))
    y = through_a_channel(phy, x, resource_grid, 0.01)
    detector = ice.SionnaDetector(resource_grid, "qpsk")
    link = torch.compile(lambda y: detector(2 * y) > 0, backend="eager")
    assert link(y).equal(bits.bool())


def test_bad_input(phy):
    resource_grid = guarded(phy)
    detector = ice.SionnaDetector(resource_grid, "qpsk")
    y = torch.ones(1, 1, 2, 8, 32, dtype=torch.complex64)
    calls = {
        "ResourceGrid": lambda: ice.SionnaDetector("pusch"),
        "needs a constellation": lambda: ice.SionnaDetector(resource_grid),
        "needs a PUSCHTransmitter": lambda: ice.SionnaDetector(resource_grid, "qpsk", passes=2),
        "axes": lambda: detector(y[0]),
        "prior must": lambda: detector(y, prior=torch.zeros(1, 5)),
        "no pilot": lambda: ice.grid_from_sionna(phy.ofdm.ResourceGrid(2, 4, 30e3)),
        "one for each of 1": lambda: ice.SionnaDetector(resource_grid, ["qpsk", "qpsk"]),
        "output": lambda: ice.SionnaDetector(resource_grid, "qpsk", output="llr"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("model", ["TDL-D", "CDL-B", "UMi"])
def test_the_uplink_follows_the_callers_seed(model):
    simulator = Simulator(Uplink((Fading(model),), blocks=1, antennas=2))
    state = torch.get_rng_state()
    first, again, other = (simulator.sample(2, seed=seed).y(10) for seed in (0, 0, 1))
    assert first.equal(again)
    assert not first.equal(other)
    assert torch.get_rng_state().equal(state)


def test_the_rivals_covariances_match_sionnas_formulas(phy):
    simulator = Simulator(Uplink((Fading("TDL-C", 300, 800),), blocks=4, antennas=2))
    time, frequency, space = covariances(simulator)
    theirs = phy.ofdm.tdl_freq_cov_mat("C", SPACING_HZ, 48, 300e-9)
    torch.testing.assert_close(frequency, theirs, atol=0.04, rtol=0)
    torch.testing.assert_close(space, torch.eye(2) + 0j, atol=0.05, rtol=0)
    seconds = simulator.resource_grid.ofdm_symbol_duration
    turns = 2 * torch.pi * seconds * torch.outer(torch.linspace(0, 800, 200), torch.arange(14))
    torch.testing.assert_close(
        time[0].real, torch.special.bessel_j0(turns).mean(0), atol=0.04, rtol=0
    )


def test_the_known_channel_whitens_a_neighbour_as_sionna_does(phy):
    simulator = Simulator(replace(UPLINKS["Neighbour"], blocks=1))
    sent = simulator.sample(2, seed=0)
    data = ice.grid_from_sionna(simulator.resource_grid).data
    y, h, g = (
        part[:, 0][..., data].mT for part in (sent.y(0), sent.h[:, :, :, 0, 0], sent.interferer)
    )
    covariance = torch.eye(4) + g[..., None] @ g[..., None].mH
    exact = phy.mimo.MaximumLikelihoodDetector("bit", "app", 1, "qam", 4)
    theirs = exact(y, h[..., None], covariance).flatten(1)
    torch.testing.assert_close(known(simulator)(sent, 0).flatten(1), theirs, atol=1e-2, rtol=1e-3)


def test_the_known_channel_of_many_streams_lies_between_enumeration_and_linear():
    # Four streams of 16-QAM make 65,536 tuples, which are too many to list.
    simulator = Simulator(Uplink((Fading("TDL-C", 1000),) * 4, blocks=1, antennas=4))
    sent = simulator.sample(2, seed=0)
    data = ice.grid_from_sionna(simulator.resource_grid).data
    y = sent.y(10)[:, 0][..., data].mT.flatten(0, 1)
    h = sent.h[:, 0, :, :, 0][..., data].permute(0, 3, 1, 2).flatten(0, 1)
    points = as_constellation("16qam").points.cfloat()
    tuples = torch.cartesian_prod(*[points] * 4).T
    labels = bits_of(torch.arange(16**4), 16).float()
    # -|y - H x|^2 is 2 Re(y^H H x) - x^H H^H H x, and a constant.
    of_tuples = torch.cat([2 * tuples, -(tuples.conj()[:, None] * tuples).flatten(0, 1)])
    of_samples = torch.cat([(y[:, None].conj() @ h)[:, 0], (h.mH @ h).flatten(1)], 1)
    weights = (10 * (of_samples @ of_tuples).real).log_softmax(1).clamp_min_(-60).exp_()
    exact = (weights @ labels).log() - (weights @ (1 - labels)).log()
    exact = exact.view(2, -1, 4, 4).transpose(1, 2).reshape(sent.coded_bits.shape)

    linear = sionna_llrs(simulator, "linear", sent.y(10), sent.h, torch.zeros(()), 0.1)
    exact, propagated, linear = (
        best_scale(llr, sent.coded_bits)[1] for llr in (exact, known(simulator)(sent, 10), linear)
    )
    assert exact < propagated < linear
