import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from test_files import save_v73
from typer.testing import CliRunner

import ice_nb as ice
from ice_nb.cli import app
from ice_nb.experiment.store import shipped

INPUTS = Path(__file__).parent / "inputs"
TINY = "--steps 64 --set batch_size=32 --test-frames 20 --device cpu -q"
MAIN = "from ice_nb.cli import app; app()"


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    "A run and a capture, in a folder with an awkward name."
    folder = tmp_path_factory.mktemp("cli") / "données d'été"
    run(f'train time-invariant --snr-db 10 {TINY} --run-dir "{folder}/run"')
    run(f'simulate time-invariant --snr-db 10 --frames 6 -o "{folder}/in.npz"')
    return folder


@pytest.fixture
def capture(made, tmp_path, monkeypatch):
    "Work in an empty folder that has `run` and `in.npz`."
    monkeypatch.chdir(tmp_path)
    Path("run").symlink_to(made / "run")
    Path("in.npz").write_bytes((made / "in.npz").read_bytes())
    return dict(np.load("in.npz"))


def detect(line, output="out.npz"):
    run(f"detect -c qpsk -m run -q -o {output} {line}")
    return np.load(output) if output.endswith(".npz") else None


def test_help_does_not_import_torch():
    code = (
        "import sys; from typer.testing import CliRunner; from ice_nb.cli import app\n"
        "for words in ['', 'train', 'evaluate', 'detect', 'simulate', 'models', 'error-rates']:\n"
        "    assert 'Usage' in CliRunner().invoke(app, [*words.split(), '--help']).stdout\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert ice.__version__ in run("--version").stdout


def test_detect_and_simulate_start_without_the_slow_imports():
    code = (
        "import sys, ice_nb.cli.detection, ice_nb.cli.simulation\n"
        "assert not {'matplotlib', 'scipy.signal', 'scipy.stats'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize(
    "options", ["", "--pilot-positions 14,0,7", "--frames 1", "--pilot-positions 3 --length 40"]
)
def test_what_simulate_writes_detect_recovers(capture, suffix, options):
    run(f"simulate time-invariant --snr-db 10 --frames 4 {options} -o sim.{suffix}")
    found, sent = (
        detect(f"sim.{suffix}"),
        (np.load if suffix == "npz" else scipy.io.loadmat)(f"sim.{suffix}"),
    )
    for name in ("symbols", "points", "bits"):
        assert found[name].shape == sent[name].shape and np.mean(found[name] != sent[name]) < 0.02
    assert found["positions"].tolist() == sent["positions"].ravel().tolist()


def test_detect_writes_what_python_returns_in_every_format(capture):
    expected = ice.load("run").detect(capture["y"], capture["pilots"], "qpsk", beam=3, causal=True)
    for name in ("out.mat", "out.csv", "out.npz"):
        found = detect("in.npz --beam 3 --causal --posterior --device cpu", name)
    for name in ("symbols", "points", "bits", "llr", "log_posterior"):
        np.testing.assert_array_equal(found[name], getattr(expected, name))
        np.testing.assert_array_equal(scipy.io.loadmat("out.mat")[name], getattr(expected, name))
    np.testing.assert_allclose(
        pd.read_csv("out.csv").filter(like="llr"), expected.llr.flatten(0, 1), rtol=1e-6
    )


def test_samples_and_pilots_may_come_from_anywhere(capture):
    y, pilots = capture["y"][:1].repeat(3, 0), capture["pilots"][0]
    np.savez("plain.npz", y=y, pilots=pilots)
    np.save("y.npy", y)
    np.save("p.npy", pilots)
    np.save("points.npy", np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / 2**0.5)
    scipy.io.savemat("m.mat", {"rx": y.T, "known": pilots[:, None], "fs": 1e6})
    np.concatenate([y[0, :5], *y, y[0, :2]]).tofile("raw.bin")
    typed = ", ".join(f"{p.real:.9f} {'+-'[int(p.imag < 0)]} {abs(p.imag):.9f}i" for p in pilots)
    expected = detect("plain.npz")["llr"]
    for line in [
        "y.npy --pilots p.npy",
        "y.npy --pilots plain.npz",
        f"y.npy --pilots '[{typed}]'",
        "m.mat --variable rx --axes antennas,length,frames --pilots-variable known",
        "plain.npz -c points.npy",
        "raw.bin --iq cf32 --antennas 4 --skip 5 --frame-length 15 --pilots p.npy",
    ]:
        np.testing.assert_allclose(detect(line)["llr"], expected, rtol=1e-4, err_msg=line)


@pytest.mark.parametrize(
    "line, message",
    [
        ("absent.npz", "does not exist"),
        ("run", "not a file"),
        ("empty.npz", "is empty"),
        ("cut.npz", "cut short"),
        ("in.npz -o in.npz", "is the input"),
        ("y.npy --pilots in.npz -o ./in.npz", "is the input"),
        ("in.npz -o out.txt", "suffix"),
        ("in.npz -o y.npy/out.npz", "can be written"),
        ("in.npz -m nobody", "neither"),
        ("in.npz -c 4096qam", "'4096qam'. For any other, give a file"),
        ("y.npy", "--pilots"),
        ("y.npy --pilots run/config.json", "Save a spreadsheet as .csv"),
        ("run/config.json", "--iq cf32"),
        ("in.npz --plot out.jpg", "suffixes"),
        ("y.npy --pilots '1 -1'", "separated by commas"),
        ("y.npy --pilots 1,0", "must not be zero"),
        ("y.npy --pilots y.npy", "--pilots-axes"),
        ("y.npy --pilots y.npy --pilots-axes frames,count,streams", "give --streams"),
        ("in.npz --pilot-positions 0,15", "from 0 to 14"),
        ("in.npz --pilot-positions 0:2", "separated by commas"),
        ("in.npz --axes frames,antennas,length", "4 antennas"),
        ("in.npz --variable bits", "must be complex"),
        ("in.npz --frame-length 99", "--frame-length"),
        ("in.npz --skip -1", "--skip"),
        ("in.npz --beam 0", "beam"),
        ("in.npz --device tpu", "device"),
        ("in.npz --antennas 2", "describes itself"),
        ("nan.npz", "finite"),
    ],
)
def test_detect_refuses_bad_input_in_one_line_and_writes_nothing(capture, line, message):
    np.save("y.npy", capture["y"])
    np.savez("nan.npz", **capture | {"y": capture["y"] * np.nan})
    Path("empty.npz").touch()
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:-50])
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    result = run(f"detect -c qpsk -m run -q -o out.npz {line}", 1)
    assert (
        message in result.stderr
        and result.stderr.startswith("Error: ")
        and result.stderr.count("\n") == 1
    )
    assert not result.stdout and {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize(
    "line, message",
    [
        ("train time-varyng", "Did you mean"),
        ("train --snr-db loud", "--snr-db"),
        ("train --snr-db 9,1", "--snr-db"),
        ("train --set widht=8", "Did you mean 'width'"),
        ("train --set width", "NAME=VALUE"),
        ("train --steps 0", "steps"),
        ("train --set run_dir=3", "its own option"),
        ("evaluate run -q --frames 1000000000", "frames x contexts"),
        ("train --test-frames 1", "--test-frames"),
        ("train --test-channel absent.npy", "does not exist"),
        ("train in.npz --variable h", "--snr-db must be given"),
        ("train --run-dir run", "other settings"),
        ("train --run-dir in.npz", "in.npz"),
        ("train --run-dir in.npz/run", "can be written to"),
        ("train --test-frames 1e9", "frames x contexts"),
        ("evaluate run -o in.npz", "can be written to"),
        ("evaluate nobody", "neither a run"),
        ("evaluate run --frames 0", "frames"),
        ("error-rates lmse --snr-db 0", "Did you mean 'lmmse'"),
        ("error-rates lmmse --snr-db 0:25:5", "FIRST:STEP:LAST"),
        ("error-rates lmmse --snr-db 0 -o in.npz/a.csv", "can be written"),
        ("models nobody", "neither a run"),
        ("simulate -o a.csv", "suffix"),
        ("simulate -o a.npz --frames 0", "frames"),
        ("simulate -o a.npz --frames 1000000000", "134217728"),
        ("simulate -o a.npz --pilot-positions 15", "0 to 14"),
        ("simulate in.npz --variable h --snr-db 3 -o in.npz", "is the input"),
    ],
)
def test_the_other_commands_refuse_before_any_work(capture, line, message):
    result = run(line, 1)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert sorted(os.listdir()) == ["in.npz", "run"]


@pytest.mark.parametrize(
    "line", ["detect in.npz -o out.npz", "train --stesp 3", "train --steps many", "nothing"]
)
def test_a_line_that_cannot_be_parsed_exits_with_two(line):
    assert "Error:" in run(line, 2).stderr


def test_evaluate_defaults_to_the_link_of_the_model(capture):
    result = run("evaluate run --frames 20 -o scores")
    assert "Link(time-invariant, qpsk, 10 dB, length 15)" in result.stdout
    ours, in_training = (
        next(Path(folder).glob("*/summary.csv")).read_text() for folder in ("scores", "run")
    )
    assert ours == in_training and "CU-Post" in result.stdout
    ice.train(
        ice.scenario("time-varying", carrier_hz=1e9), "other", steps=1, batch_size=2, progress=False
    )
    assert "CHANNEL must be given" in run("evaluate other", 1).stderr


def test_models_describes_runs_and_lists_what_is_shipped(capture):
    assert "time-invariant, qpsk, 10 dB" in run("models run").stdout
    listing = run("models").stdout
    assert all(name in listing for name in shipped())


@pytest.mark.parametrize("antennas, streams", [(1, 1), (2, 2)])
def test_from_measured_channels_to_bits(capture, antennas, streams):
    h = ice.Link(ice.Rayleigh(antennas, streams), length=8).sample(50, seed=0).h.numpy()
    scipy.io.savemat("h.mat", {"h": h})
    link = f"h.mat --snr-db 20 --streams {streams}"
    run(f"train {link} --test-channel h.mat {TINY} --run-dir mine")
    assert "fitted Gaussian" in run("evaluate mine h.mat --frames 20").stdout
    run(f"simulate {link} --frames 20 --pilot-positions 0,1,2,3 -o sim.mat")
    found, sent = detect("sim.mat -m mine")["bits"], scipy.io.loadmat("sim.mat")["bits"]
    assert found.shape == (20, 4, 2 * streams) and np.mean(found != sent) < 0.25


def test_under_torchrun_only_the_first_process_reports(tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    words = [
        "--nproc-per-node=2",
        "--no-python",
        sys.executable,
        "-c",
        MAIN,
        *f"train {TINY} --steps 2 --run-dir".split(),
        str(tmp_path),
    ]
    result = subprocess.run(torchrun + words, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.count("Saved in") == result.stdout.count("Known channel") == 1
        and "2 x " in result.stdout
    )


def wrong(line, sent):
    "The share of symbols that the default receiver gets wrong."
    run(f"detect -c qpsk -q -o out.npz {line}")
    return np.mean(np.load("out.npz")["symbols"] != sent)


def advice(line):
    "The options that an error offers."
    error = run(f"detect -c qpsk -q -o out.npz {line}", 1).stderr
    return re.findall(r"--[a-z-]+ [a-z01,]*[a-z01]", error)


@pytest.mark.parametrize(
    "name, right, other",
    [
        ("pilot_column.mat", "--pilots-axes count", "--pilots-axes frames"),
        ("counted_from_one.mat", "--count-from 1", "--count-from 0"),
    ],
)
def test_two_readings_are_a_question_whose_answer_works(capture, name, right, other):
    assert set(advice(INPUTS / name)) == {right, other}
    assert wrong(f"{INPUTS / name} {right}", scipy.io.loadmat(INPUTS / name)["sent"]) < 0.02


def test_pilots_positions_and_points_in_text_files(capture):
    y, sent = np.load(INPUTS / "capture.npz").values()
    assert wrong(f"{INPUTS}/capture.npz --pilots {INPUTS}/pilots.csv", sent) < 0.02
    pilots = ice.read_array(INPUTS / "pilots.csv").ravel()
    np.savetxt("pairs.txt", np.c_[pilots.real, pilots.imag])
    np.savetxt("large.txt", pilots * 2**0.5)
    Path("from_zero.txt").write_text("0 1 2 3")
    Path("from_one.csv").write_text("position\n1\n2\n3\n4\n")
    Path("points.csv").write_text("1,1\n1,-1\n-1,1\n-1,-1\n")
    scipy.io.savemat("mask.mat", {"is_pilot": np.arange(24) < 4})
    np.save("y.npy", y)
    np.save("four.npy", y[:4])
    for line in [
        "--pilots pairs.txt --pilot-positions from_zero.txt",
        "--pilots pairs.txt --pilot-positions from_one.csv --count-from 1",
        "--pilots pairs.txt --pilot-positions mask.mat -c points.csv",
        "--pilots large.txt -c points.csv",
    ]:
        assert wrong(f"y.npy {line} -m least-squares --snr-db 15", sent) < 0.05, line
    assert set(np.load("out.npz")["points"].real.round(4).ravel()) == {-1, 1}
    assert "--count-from 1" in advice("y.npy --pilots pairs.txt --pilot-positions from_one.csv")
    np.savez("converted.npz", y=y, pilots=pilots, pilot_positions=[1, 2, 3, 4])
    assert "--count-from 1" in advice("converted.npz")
    assert "--pilots-axes count,iq" in advice("four.npy --pilots pairs.txt")
    np.save("parts.npy", np.ones((2, 4, 2)))
    assert "--pilots-axes streams,count,iq" in advice("y.npy --pilots parts.npy --streams 2")
    assert "--pilot-scale unit" in advice("y.npy --pilots 1,1,-1,1 -c points.csv")


def test_pilots_saved_in_the_order_of_the_samples(capture):
    y, pilots = capture["y"], capture["pilots"]
    scipy.io.savemat("six.mat", {"y": y.T, "pilots": pilots.T})
    scipy.io.savemat("two.mat", {"y": y[:2].T, "pilots": pilots[:2].T})
    axes = "--axes antennas,length,frames"
    assert np.mean(detect(f"six.mat {axes}")["symbols"] != capture["symbols"]) < 0.02
    assert "--pilots-axes count,frames" in advice(f"two.mat {axes}")
    np.savez("swapped.npz", y=y.swapaxes(1, 2), pilots=pilots)
    assert "--axes frames,antennas,length" in advice("swapped.npz")


@pytest.mark.parametrize("snr_db, count, streams", [(25, 12, 1), (3, 100, 1), (20, 12, 2)])
def test_the_samples_show_positions_that_were_counted_from_one(capture, snr_db, count, streams):
    frames = ice.Link(ice.Rayleigh(2, streams), "qpsk", snr_db, 32).sample(count, seed=0)
    at = np.array([2, 11] if streams == 1 else [2, 5, 8, 11, 14, 17, 20, 23])
    arrays = {"y": frames.y, "pilots": frames.x[:, at], "streams": streams}
    np.savez("from_zero.npz", **arrays, pilot_positions=at)
    np.savez("from_one.npz", **arrays, pilot_positions=at + 1)
    told = CLASSICAL if streams == 1 else "-m lmmse --assume rayleigh --snr-db 20"
    expected = detect(f"from_zero.npz {told}")["llr"]
    for line in ["from_one.npz", f"from_zero.npz --pilot-positions '{(at + 1).tolist()}'"]:
        assert advice(line) == ["--count-from 1", "--count-from 0"]
        np.testing.assert_array_equal(detect(f"{line} --count-from 1 {told}")["llr"], expected)
        detect(f"{line} --count-from 0 {told}")


def test_a_table_of_positions_and_pilots_needs_no_option(capture):
    y, sent = np.load(INPUTS / "capture.npz").values()
    pilots = ice.read_array(INPUTS / "pilots.csv").ravel()
    table = np.c_[np.arange(4), pilots.real, pilots.imag][::-1]
    np.savetxt("table.txt", table, header="position real imag")
    np.save("y.npy", y)
    assert wrong(f"y.npy --pilots table.txt {CLASSICAL}", sent) < 0.05


def test_a_weak_rtl_sdr_capture(capture):
    frames = ice.Link(ice.LineOfSight(1), "16qam", snr_db=25, length=64).sample(20, seed=0)
    counts = (4 * frames.y.numpy()).view(np.float32) + 127.4
    counts.round().astype(np.uint8).tofile("weak.cu8")
    np.save("p.npy", frames.x[:, :8])
    line = "weak.cu8 --frame-length 64 --pilots p.npy -c 16qam"
    assert wrong(line, frames.symbols[:, 8:].numpy()) < 0.03


@pytest.mark.parametrize(
    "options, message",
    [("", "--frame-length"), ("--frame-length 64 -c 1024qam", "positions x points")],
)
def test_a_gigabyte_is_refused_from_its_size(capture, monkeypatch, options, message):
    with open("large.cf32", "wb") as file:
        file.truncate(2**30)
    monkeypatch.delattr(np, "fromfile")
    assert message in run(f"detect large.cf32 --pilots 1 -c qpsk -o out.npz {options}", 1).stderr


def test_two_models_evaluated_into_one_folder_are_both_kept(capture):
    for model in ("run", "universal", "tracker"):
        run(f"evaluate {model} time-invariant --frames 4 -q -o scores")
    last = [pd.read_csv(path).receiver.iloc[-1] for path in Path("scores").glob("*/summary.csv")]
    assert len(set(last)) == 3


def test_the_home_folder_and_typed_values(capture, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    values = "--steps 2e0 --snr-db '[0, 5]' --set learning_rate=1e-3 --set vary=no -c QAM16"
    run(f"train {TINY} {values} --run-dir '~/r'")
    info = ice.load("~/r").info
    assert info["link"]["snr_db"] == [0, 5] and info["recipe"]["learning_rate"] == 0.001
    run("simulate --frames 2 -o '~/in.mat'")
    run("detect '~/in.mat' -c qpsk -m '~/r' -q -o '~/out.csv' --plot '~/out.png'")
    assert sorted(os.listdir("home")) == ["in.mat", "out.csv", "out.png", "r"]
    assert not Path("~").exists()


@pytest.mark.parametrize("name", ["least-squares", "tracker", "lmmse --assume time-invariant"])
def test_a_classical_receiver_cross_checks_a_capture_of_any_scale(capture, name):
    np.savez("counts.npz", y=3000 * capture["y"], pilots=capture["pilots"])
    plain = detect(f"in.npz -m {name} --snr-db 10")["llr"]
    found = detect(f"counts.npz -m {name} --snr-db 10")
    np.testing.assert_allclose(found["llr"], plain, rtol=1e-2, atol=1e-2)
    assert np.mean(found["symbols"] != capture["symbols"]) < 0.05


@pytest.fixture
def slots(capture):
    "Two slots of two streams in `slots.npz`, and on a square grid in `square.npz`."
    options = "--slots 2 --streams 2 --snr-db 25 --channel-set antennas=3 --channel-set speed=3"
    run(f"simulate {options} --subcarriers 24 -o slots.npz")
    run(f"simulate {options} --subcarriers 14 -o square.npz")
    return dict(np.load("slots.npz"))


CLASSICAL = "-m least-squares --snr-db 25"


@pytest.mark.parametrize("name", ["slots", "square"])
def test_slots_in_matlabs_order_are_a_question(slots, name):
    arrays = np.load(f"{name}.npz")
    y, pilots, data = arrays["y"], arrays["pilots"], arrays["data"]
    expected = detect(f"{name}.npz {CLASSICAL}")["llr"]
    assert np.mean((expected > 0) != arrays["bits"]) < 0.02
    theirs = {"y": y.transpose(2, 1, 3, 0), "pilots": pilots.swapaxes(0, 1), "data": data.T}
    scipy.io.savemat("v5.mat", theirs)
    save_v73("v73.mat", **theirs)
    axes = "--axes subcarriers,symbols,antennas,slots"
    for file in ("v5.mat", "v73.mat"):
        assert axes in advice(file)
        assert "--pilots-axes subcarriers,symbols,slots" in advice(f"{file} {axes}")
        found = detect(f"{file} {axes} --streams 2 {CLASSICAL}")
        np.testing.assert_allclose(found["llr"], expected, rtol=1e-4)


def test_one_slot_in_matlabs_order_is_never_guessed(slots):
    theirs = {name: slots[name].swapaxes(0, 1) for name in ("pilots", "data")}
    theirs["y"] = slots["y"][0].swapaxes(0, 1)
    scipy.io.savemat("one.mat", theirs)
    np.savez("one.npz", **theirs)
    for file in ("one.mat", "one.npz"):
        assert "--axes subcarriers,symbols,antennas" in advice(file)


def test_what_is_wrong_with_a_file_of_slots_is_named(slots):
    y, pilots, data = slots["y"], slots["pilots"], slots["data"]
    for change, cause in [
        ({"data": np.flatnonzero(data)[:, None] + 1}, "data must be a mask"),
        ({"pilots": pilots[~data]}, "the pilots (pilots in bad.npz) have the shape (48, 2)"),
        ({"pilots": np.where(data[..., None], np.nan, pilots)}, "pilots must be finite"),
        ({"y": y[:, :, 1:]}, "Two of its axes must be those of the mask"),
        ({"y": y.transpose(0, 3, 1, 2)}, "as --axes slots,antennas,symbols,subcarriers."),
        ({"y": y[..., None].view(np.float32)}, "--axes slots,symbols,subcarriers,antennas,iq."),
    ]:
        np.savez("bad.npz", **slots | change)
        assert cause in run("detect bad.npz -c qpsk -q -o out.npz", 1).stderr
    y.tofile("raw.cf32")
    assert "--fft-size" in run("detect raw.cf32 --pilots slots.npz -c qpsk -o o.npz", 1).stderr


def test_a_slots_parts_may_come_from_anywhere(slots):
    np.savez("each.npz", **slots | {"pilots": np.stack([slots["pilots"]] * 2)})
    np.savez("named.npz", rx=slots["y"], dmrs=slots["pilots"], mask=slots["data"])
    np.save("y.npy", slots["y"])
    np.savetxt("mask.csv", slots["data"], "%d", ",")
    pd.DataFrame(slots["data"]).to_csv("logical.csv")
    np.save("p.npy", slots["pilots"])
    expected = detect(f"slots.npz {CLASSICAL}")["llr"]
    for line in [
        "each.npz",
        "y.npy --pilots slots.npz",
        "y.npy --pilots p.npy --data mask.csv",
        "y.npy --pilots p.npy --data logical.csv",
        "named.npz --variable rx --pilots-variable dmrs --data mask",
    ]:
        np.testing.assert_allclose(detect(f"{line} {CLASSICAL}")["llr"], expected, rtol=1e-4)
    detect(f"slots.npz {CLASSICAL}", "out.csv")
    row = pd.read_csv("out.csv").set_index(["slot", "ofdm_symbol", "subcarrier"]).loc[1, 3, 5]
    np.testing.assert_allclose(row.filter(like="llr"), expected[1, 2 * 24 + 5], rtol=1e-4)
    run("simulate --grid slots.npz -o again.npz")
    np.testing.assert_array_equal(np.load("again.npz")["pilots"], slots["pilots"])


def test_what_the_default_receiver_finds_in_a_slot_is_written_and_printed(slots):
    printed = run("detect slots.npz -c qpsk -q -o out.mat --posterior --plot out.png").stdout
    written = scipy.io.loadmat("out.mat")
    found = ice.detect(slots["y"], ice.Grid(slots["pilots"], slots["data"]), "qpsk")
    for name in ("llr", "marginals", "equalized", "channel", "snr_db", "expected_errors"):
        np.testing.assert_allclose(written[name].squeeze(), getattr(found, name), rtol=1e-4)
    assert np.mean(written["bits"] != slots["bits"]) < 0.01
    assert abs(written["channel"] - slots["h"]).mean() < 0.05
    assert abs(float(re.search(r"SNR ([\d.]+) dB", printed)[1]) - 25) < 3 and "EVM" in printed
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_the_constellation_of_a_slot_may_be_auto(slots):
    printed = run("detect slots.npz -c auto -q -o out.npz --plot out.png").stdout
    written = np.load("out.npz")
    assert (written["bits_per_symbol"] == 2).all() and "qpsk)" in printed
    found = ice.detect(slots["y"], ice.Grid(slots["pilots"], slots["data"]), "auto")
    np.testing.assert_allclose(written["llr"], found.llr, rtol=1e-3, atol=1e-3)
    run("detect slots.npz -c auto -q -o out.csv")


@pytest.mark.parametrize("layout", ["--channel rayleigh", "--subcarriers 12"])
def test_error_rates_against_the_textbook(capture, layout):
    "QPSK on one Rayleigh antenna, with the channel known, gets (1 - sqrt(g / (2 + g))) / 2 wrong."
    sweep = "--snr-db 0:10:10 --errors 1000 --max-blocks 400 --channel-set antennas=1"
    run(f"error-rates known-channel least-squares {layout} {sweep} -q -o a.csv --plot a.pdf")
    table = pd.read_csv("a.csv").set_index("receiver")
    known, plain = table.loc["Known channel"], table.loc["Least squares"]
    gain = np.array([1, 10])
    np.testing.assert_allclose(known.ber, (1 - np.sqrt(gain / (2 + gain))) / 2, rtol=0.25)
    assert (plain.ber.values > known.ber.values).all() and Path("a.pdf").exists()


OWN_MODELS = """
import torch

class Honest(torch.nn.Module):
    def __init__(self, antennas, symbols):
        super().__init__()
        self.out = torch.nn.Linear(2 * antennas, symbols)

    def forward(self, y, x):
        return self.out(torch.view_as_real(y).flatten(2))

class Peeking(Honest):
    def forward(self, y, x):
        return super().forward(y * x.conj()[..., None], x)
"""


def test_a_model_of_your_own(capture):
    Path("own.py").write_text(OWN_MODELS)
    train = f"train time-invariant --snr-db 10 {TINY} --steps 2 --run-dir mine --model"
    assert "causal" in run(f"{train} own.py:Peeking", 1).stderr
    run(f"{train} own.py:Honest")
    assert "--model-class FILE.py:CLASS" in run("models mine", 1).stderr
    for line in [
        "detect in.npz -c qpsk -o out.npz -q -m mine",
        "error-rates mine run --channel time-invariant --snr-db 10 --max-blocks 4 -q",
    ]:
        run(f"{line} --model-class own.py:Honest")


def test_pilots_that_do_not_fit_stop_the_command_or_are_marked(capture):
    frames = ice.Link(ice.Rayleigh(2), snr_db=20, length=32).sample(2, seed=1)
    np.savez("all.npz", y=frames.y, pilots=frames.x[:, 16:])
    assert "do not fit the samples" in run("detect all.npz -c qpsk -q -o out.npz", 1).stderr
    np.savez("one.npz", y=frames.y, pilots=np.stack([frames.x[0, :16], frames.x[1, 16:]]))
    warning = run("detect one.npz -c qpsk -q -o out.npz").stderr
    assert warning.startswith("Warning: the pilots do not fit") and warning.count("\n") == 1
    assert np.load("out.npz")["fits"].tolist() == [1, 0]


def test_frames_of_several_streams_need_no_option(capture):
    run("simulate rayleigh --streams 2 --frames 2 --pilot-positions 0,1,2,3,4,5 -o two.mat")
    assert wrong("two.mat", scipy.io.loadmat("two.mat")["symbols"]) < 0.1


def toolbox(arrays, first=1):
    "The first slot as MATLAB's 5G Toolbox holds it, with indices as its `find` would give them."
    pilots = np.atleast_3d(arrays["pilots"]).swapaxes(0, 1)
    data = np.broadcast_to(arrays["data"].T[..., None], pilots.shape)

    def columns(values):
        return values.reshape(pilots.shape[-1], -1).T

    at = np.flatnonzero(pilots.ravel("F"))
    return {
        "rxGrid": arrays["y"][0].swapaxes(0, 1).squeeze(),
        "dmrsSymbols": columns(pilots.ravel("F")[at]),
        "dmrsIndices": columns(at + first).astype(np.uint32),
        "pdschIndices": columns(np.flatnonzero(data.ravel("F")) + first).astype(np.uint32),
    }


@pytest.mark.parametrize("first", [1, 0])
@pytest.mark.parametrize("streams, antennas, empty", [(1, 1, 0), (2, 3, 0), (2, 2, 12)])
def test_a_slot_from_the_5g_toolbox_needs_no_option(capture, streams, antennas, empty, first):
    run(f"simulate --subcarriers 36 --streams {streams} --channel-set antennas={antennas} -o a.npz")
    arrays = dict(np.load("a.npz"))
    for name in ("pilots", "data"):
        arrays[name][:, :empty] = 0
    np.savez("ours.npz", **arrays)
    expected = detect(f"ours.npz {CLASSICAL}")["llr"]
    scipy.io.savemat("theirs.mat", toolbox(arrays, first))
    np.testing.assert_allclose(detect(f"theirs.mat {CLASSICAL}")["llr"], expected, rtol=1e-4)


def test_what_is_wrong_with_a_file_from_the_5g_toolbox_is_named(slots):
    theirs = toolbox(slots)
    for change, cause in [
        ({"rxGrid": slots["y"][0]}, "give --axes"),
        ({"rxGrid": theirs["rxGrid"][:12]}, "linear indices into 12 subcarriers"),
        ({"pdschIndices": theirs["pdschIndices"][:, :1]}, "the same layers"),
        ({"dmrsIndices": np.ones((48, 3))}, "not subscripts"),
        ({"pdschIndices": None}, "needs pdschIndices or puschIndices"),
    ]:
        np.savez("bad.npz", **{k: v for k, v in (theirs | change).items() if v is not None})
        assert cause in run("detect bad.npz -c qpsk -q -o out.npz", 1).stderr
    np.savez("turned.npz", **theirs | {"rxGrid": slots["y"][0]})
    found = detect(f"turned.npz --axes symbols,subcarriers,antennas {CLASSICAL}")
    assert np.mean(found["bits"] != slots["bits"][:1]) < 0.02


@pytest.mark.parametrize("options", ["--slots 1", "--slots 1 --streams 2", "--slots 3"])
def test_a_mask_under_another_name_is_offered(capture, options):
    run(f"simulate {options} --subcarriers 24 --snr-db 25 --channel-set speed=3 -o a.npz")
    arrays = dict(np.load("a.npz"))
    arrays |= {"y": arrays["y"].squeeze(), "isData": arrays.pop("data")}
    np.savez("named.npz", **arrays)
    error = run("detect named.npz -c qpsk -q -o out.npz", 1).stderr
    assert error.endswith("Name the mask of their data: --data isData.\n")
    assert np.mean(detect(f"named.npz --data isData {CLASSICAL}")["bits"] != arrays["bits"]) < 0.02


def test_samples_and_pilots_saved_as_real_and_imaginary_parts(capture):
    parts = {f"{n}_{p}": getattr(capture[n], p) for n in ("y", "pilots") for p in ("real", "imag")}
    scipy.io.savemat("parts.mat", parts)
    expected = detect("in.npz")["llr"]
    np.testing.assert_array_equal(detect("parts.mat")["llr"], expected)
