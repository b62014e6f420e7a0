import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import sigmf

from ice_nb import files, read_array
from ice_nb.files import write_arrays
from ice_nb.storage import atomic, output_file

INPUTS = Path(__file__).parent / "inputs"
Y = (np.random.default_rng(0).normal(size=(5, 3, 2, 2)) @ [1, 1j]).astype(np.complex64)
COUNTS = np.random.default_rng(1).integers(-100, 100, (6, 2, 2))  # (length, antennas, iq)


def save_v73(path, **arrays):
    "MATLAB's layout: a 512-byte header, reversed axes, and complex numbers as records."
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            data = array.T
            if np.iscomplexobj(array):
                data = np.rec.fromarrays([data.real, data.imag], names="real,imag")
            file[name] = data.astype(np.uint8) if array.dtype == bool else data
            kind = array.real.dtype.name
            classes = {"float32": "single", "float64": "double", "bool": "logical"}
            file[name].attrs["MATLAB_class"] = np.bytes_(classes.get(kind, kind))
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_sigmf(path, values, datatype="cf32_le", channels=2):
    values.tofile(data := path.with_suffix(".sigmf-data"))
    recording = sigmf.SigMFFile(
        data_file=data, global_info={"core:datatype": datatype, "core:num_channels": channels}
    )
    recording.add_capture(0)
    recording.tofile(path)


SAVERS = {
    "a.npy": np.save,
    "a.npz": lambda p, y: np.savez(p, y=y),
    "packed.npz": lambda p, y: np.savez_compressed(p, y=y),
    "v5.mat": lambda p, y: scipy.io.savemat(p, {"y": y}),
    "v73.mat": lambda p, y: save_v73(p, y=y),
    "v7.mat": lambda p, y: scipy.io.savemat(p, {"y": y}, do_compression=True),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    "y",
    [Y, Y.astype(complex), 1j * Y.imag, np.asfortranarray(Y), Y[:1, :, :1]],
    ids=["single", "double", "imaginary", "fortran", "one frame and antenna"],
)
def test_every_format_gives_the_same_array(tmp_path, name, y):
    SAVERS[name](path := tmp_path / f"mesure d'été {name}", y)
    np.testing.assert_array_equal(read_array(path), y, strict=True)
    np.testing.assert_array_equal(
        read_array(str(path.rename(path.with_suffix(path.suffix.upper())))), y
    )


def test_files_that_matlab_itself_wrote_agree_across_versions():
    data = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not data.exists():
        pytest.skip("this build of SciPy has no test data")
    old, new = (read_array(data / f"test{name}_7.4_GLNX86.mat") for name in ("double", "hdf5"))
    np.testing.assert_allclose(old, np.linspace(0, 2 * np.pi, 9)[None, :, None])
    np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_any_order_of_axes_can_be_named(tmp_path, order):
    np.save(path := tmp_path / "a.npy", np.stack([Y.real, Y.imag], -1).transpose(order))
    names = ", ".join(["frames", "length", "antennas", "iq"][i] for i in order)
    np.testing.assert_array_equal(read_array(path, axes=names), Y, strict=True)


@pytest.mark.parametrize("name", SAVERS)
def test_a_matrix_is_ambiguous_and_a_vector_is_not(tmp_path, name):
    SAVERS[name](path := tmp_path / name, Y[..., 0])
    with pytest.raises(ValueError, match="axes='frames,length' or axes='length,antennas'"):
        read_array(path)
    for axes in ("frames,length", "frames,length,antennas"):
        np.testing.assert_array_equal(read_array(path, axes=axes), Y[..., :1])
    np.testing.assert_array_equal(read_array(path, axes="antennas length"), Y[None, ..., 0].mT)
    for shape in [(3,), (1, 3), (3, 1)]:
        SAVERS[name](path, Y[0, :, 0].reshape(shape))
        for axes in (None, "length"):
            np.testing.assert_array_equal(read_array(path, axes=axes), Y[:1, :, :1], strict=True)


@pytest.mark.parametrize(
    "axes, message",
    [
        ("frames,length", "name each axis"),
        ("frames,frames,length", "name each axis"),
        ("iq,length,frames", "size 2"),
        ("frames,length,antennas,iq", "size 2"),
        ("frames,lenght,antennas", "Did you mean 'length'"),
        ("frames,length,iq", "real numbers"),
        ("", "name each axis"),
    ],
)
def test_wrong_axes_are_refused(tmp_path, axes, message):
    np.save(path := tmp_path / "a.npy", Y)
    with pytest.raises(ValueError, match=message):
        read_array(path, axes=axes)


def test_the_variable_is_never_guessed(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"rx": Y, "note": "text", "s": {"y": Y}})
    np.testing.assert_array_equal(read_array(path), Y)
    scipy.io.savemat(path, {"rx": Y, "tx": 2 * Y})
    np.testing.assert_array_equal(read_array(path, prefer="tx"), 2 * Y)
    for variable in (None, "y"):
        with pytest.raises(ValueError, match=r"It holds rx \(5, 3, 2\), tx"):
            read_array(path, variable)


def test_an_empty_v73_array_is_not_read_as_its_sizes(tmp_path):
    save_v73(path := tmp_path / "a.mat", y=np.array([0, 3], np.uint64))
    with h5py.File(path, "r+") as file:
        file["y"].attrs["MATLAB_empty"] = 1
    with pytest.raises(ValueError, match="must hold from 1"):
        read_array(path)


@pytest.mark.parametrize("iq", files.IQ_TYPES)
def test_raw_iq_and_sigmf_agree(tmp_path, iq):
    part = np.dtype(files.IQ_TYPES[iq])
    values = (COUNTS + 128 * (iq == "cu8")).astype(part)
    values.tofile(tmp_path / f"a.{iq}")
    values.tofile(tmp_path / "a.bin")
    save_sigmf(tmp_path / "a.sigmf-meta", values, iq + "_le" * (part.itemsize > 1))
    sigmf.sigmffile.fromfile(tmp_path / "a.sigmf-meta").archive(tmp_path / "b.sigmf")
    counts = COUNTS + 0.5 * (iq == "cu8")  # Its zero is 127.5.
    expected = (counts @ [1, 1j])[None] / {"ci16": 32768, "ci8": 128, "cu8": 128}.get(iq, 1)
    for name, options in {
        f"a.{iq}": {"antennas": 2},
        "a.bin": {"iq": iq, "antennas": 2},
        "a.sigmf-meta": {},
        "a.sigmf-data": {},
        "b.sigmf": {},
    }.items():
        np.testing.assert_array_equal(read_array(tmp_path / name, **options), expected)
    np.testing.assert_array_equal(read_array(tmp_path / f"a.{iq}"), expected.reshape(1, -1, 1))


def test_raw_iq_needs_its_type_and_whole_samples(tmp_path):
    (path := tmp_path / "a.bin").write_bytes(bytes(20))
    with pytest.raises(ValueError, match="give its sample type"):
        read_array(path)
    with pytest.raises(ValueError, match="not a multiple of 8"):
        read_array(path, iq="cf32")


@pytest.mark.parametrize("name", [*SAVERS, "a.sigmf-data"])
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, name):
    SAVERS.get(name, lambda p, y: save_sigmf(p.with_suffix(".sigmf-meta"), y))(
        path := tmp_path / name, Y
    )
    whole = path.read_bytes()
    for size in range(0, len(whole) - 8, 16 if len(whole) < 1000 else 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=name):
            read_array(path)


def test_a_sigmf_recording_without_a_checksum_is_checked_against_its_annotations(tmp_path):
    Y.tofile(tmp_path / "a.sigmf-data")
    (path := tmp_path / "a.sigmf-meta").write_text(
        json.dumps(
            {
                "global": {"core:datatype": "cf32_le", "core:version": "1.2.0"},
                "captures": [{"core:sample_start": 0}],
                "annotations": [{"core:sample_start": 0, "core:sample_count": Y.size}],
            }
        )
    )
    np.testing.assert_array_equal(read_array(path), Y.reshape(1, -1, 1))
    Y[:4].tofile(tmp_path / "a.sigmf-data")
    with pytest.raises(ValueError, match="ends before"):
        read_array(path)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    SAVERS[name](tmp_path / name, np.array([Marker()]))
    with pytest.raises(ValueError, match="array of objects"):
        read_array(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_a_huge_array_is_refused_from_its_header(tmp_path):
    shape = (2**14, 2**14, 4)
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<c8", "fortran_order": False, "shape": shape}
        )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "y.npy")
    save_v73(tmp_path / "a.mat", small=Y)
    with h5py.File(tmp_path / "a.mat", "r+") as file:
        file.create_dataset("y", shape, "f8", chunks=True).attrs["MATLAB_class"] = np.bytes_(
            "double"
        )
    for name in ("a.npy", "a.npz", "a.mat"):
        with pytest.raises(ValueError, match="134,217,728"):
            read_array(tmp_path / name, prefer="y")
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat", "small"), Y)


def test_the_limit_holds_in_the_other_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(files.reading, "MAX_VALUES", Y.size - 1)
    SAVERS["v7.mat"](tmp_path / "a.mat", Y)
    save_sigmf(tmp_path / "a.sigmf-meta", Y)
    Y.tofile(tmp_path / "a.cf32")
    for name in ("a.mat", "a.sigmf-meta", "a.cf32"):
        with pytest.raises(ValueError, match="from 1 to 29 numbers"):
            read_array(tmp_path / name)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    save_v73(tmp_path / "a.mat", y=Y)
    save_sigmf(tmp_path / "a.sigmf-meta", Y)
    for module, name in {"h5py": "a.mat", "sigmf": "a.sigmf-meta"}.items():
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ModuleNotFoundError, match=r"pip install.*\[files\]"):
            read_array(tmp_path / name)


def test_every_output_holds_the_same_values(tmp_path):
    for suffix in files.OUTPUTS:
        write_arrays(
            tmp_path / f"new folder/out{suffix}",
            {"y": Y, "count": np.arange(15).reshape(5, 3)},
            [2, 3, 9],
        )
    for arrays in (
        np.load(tmp_path / "new folder/out.npz"),
        scipy.io.loadmat(tmp_path / "new folder/out.mat"),
    ):
        np.testing.assert_array_equal(arrays["y"], Y, strict=True)
        assert arrays["positions"].ravel().tolist() == [2, 3, 9]
    row = pd.read_csv(tmp_path / "new folder/out.csv").set_index(["frame", "position"]).loc[3, 9]
    assert row["count"] == 11 and np.complex64(row.y_1_real + 1j * row.y_1_imag) == Y[3, 2, 1]


@pytest.mark.parametrize("way", ["same", "detour", "symbolic link", "hard link", "linked folder"])
def test_an_input_is_never_replaced(tmp_path, way):
    np.savez(source := tmp_path / "in.npz", y=Y)
    (tmp_path / "soft.npz").symlink_to(source)
    (tmp_path / "hard.npz").hardlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    other = (
        tmp_path
        / {
            "same": "in.npz",
            "detour": "absent/../in.npz",
            "symbolic link": "soft.npz",
            "hard link": "hard.npz",
            "linked folder": "here/in.npz",
        }[way]
    )
    for output, given in [(other, source), (source, other)][: 1 if way == "detour" else 2]:
        with pytest.raises(FileExistsError, match="is the input"):
            write_arrays(output, {"y": 0 * Y}, inputs=[given])
    np.testing.assert_array_equal(read_array(source), Y)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    write_arrays(path := tmp_path / "out.npz", {"y": Y})
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="unchanged: No space"):
        write_arrays(path, {"y": 0 * Y})
    assert list(tmp_path.iterdir()) == [path] and np.array_equal(read_array(path), Y)


def test_an_array_is_read_beside_a_matlab_string():
    y = read_array(INPUTS / "with_string.mat")
    np.testing.assert_array_equal(y.ravel(), np.arange(40) + 1j)


def test_every_kind_of_variable_that_matlab_wrote_is_read_or_named():
    data = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not data.exists():
        pytest.skip("this build of SciPy has no test data")
    for kind, word in {
        "cell": "cell",
        "struct": "-struct",
        "string": "char",
        "func": "function",
    }.items():
        with pytest.raises(ValueError, match=word):
            read_array(data / f"test{kind}_7.4_GLNX86.mat")
    matrix = read_array(data / "testmatrix_7.4_GLNX86.mat", axes="frames,length")
    assert matrix.dtype == np.float64  # MATLAB stored these doubles as bytes.
    sparse = read_array(data / "testsparse_7.4_GLNX86.mat", axes="frames,length")
    np.testing.assert_array_equal(sparse, matrix)


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat", "a.npz"])
def test_a_logical_mask_stays_logical(tmp_path, name):
    mask = Y.real > 0
    SAVERS[name](tmp_path / name, mask)
    np.testing.assert_array_equal(read_array(tmp_path / name), mask, strict=True)


def test_a_variable_that_is_no_array_is_not_passed_over(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"y": {"samples": Y}, "fs": 1e6})
    with pytest.raises(ValueError, match="y in .* is a struct"):
        read_array(tmp_path / "a.mat", prefer="y")


@pytest.mark.parametrize("name", SAVERS)
def test_unsigned_counts_mean_the_same_in_every_format(tmp_path, name):
    counts = (COUNTS + 128).astype(np.uint8)
    counts.tofile(tmp_path / "a.cu8")
    SAVERS[name](tmp_path / name, counts)
    found = read_array(tmp_path / name, axes="length,antennas,iq")
    np.testing.assert_array_equal(found, read_array(tmp_path / "a.cu8", antennas=2), strict=True)


def recording(folder, fields=(), captures=({},), before=b"", after=b"", name="a.sigmf-data"):
    "The 30 samples of Y, with metadata that the library has not seen."
    (folder / name).write_bytes(before + Y.tobytes() + after)
    metadata = {
        "global": {"core:datatype": "cf32_le", "core:version": "1.2.0"},
        "captures": [
            {"core:sample_start": 0} | {f"core:{key}": value for key, value in capture.items()}
            for capture in captures
        ],
        "annotations": [],
    }
    metadata["global"] |= {f"core:{key}": value for key, value in dict(fields).items()}
    (folder / "a.sigmf-meta").write_text(json.dumps(metadata))
    return folder / "a.sigmf-meta"


HEADER = {"captures": [{"header_bytes": 8}], "before": bytes(8)}
EXTENSION = {"name": "packed", "version": "1.0.0"}


@pytest.mark.parametrize(
    "options",
    [
        HEADER | {"fields": {"dataset": "a.bin"}, "name": "a.bin"},
        {"fields": {"trailing_bytes": 5}, "after": bytes(5)},
        {"fields": {"offset": 1000}, "captures": [{"sample_start": 1000}]},
        {"fields": {"extensions": [EXTENSION | {"optional": True}]}},
        {"captures": [{"global_index": 50}, {"sample_start": 9, "global_index": 59}]},
        {"captures": []},
    ],
)
def test_sigmf_fields_that_leave_the_samples_readable(tmp_path, options):
    np.testing.assert_array_equal(read_array(recording(tmp_path, **options)).ravel(), Y.ravel())


@pytest.mark.parametrize(
    "options, message",
    [
        (HEADER, "needs core:dataset"),
        ({"captures": [{}, {"sample_start": 9, "header_bytes": 8}]}, "between the samples"),
        ({"name": "other"}, "a.sigmf-data, is missing"),
        ({"name": "other", "fields": {"metadata_only": True}}, "only metadata"),
        ({"fields": {"datatype": "CF32_LE"}}, "core:datatype"),
        ({"fields": {"version": "2.0.0"}}, "core:version"),
        ({"fields": {"num_channels": 4}}, "integer number of samples"),
        ({"fields": {"sha512": 128 * "0"}}, "hash"),
        ({"fields": {"extensions": [EXTENSION | {"optional": False}]}}, "extension 'packed'"),
        ({"captures": [{}, {"sample_start": 99}]}, "cut short"),
        ({"captures": [{}, {"sample_start": 9, "global_index": 50}]}, r"1 \(21, 1\).* gaps"),
        ({"captures": [{"frequency": 1}, {"sample_start": 9, "frequency": 2}]}, "retuned"),
    ],
)
def test_sigmf_that_the_library_would_misread_is_refused(tmp_path, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_array(recording(tmp_path, **options))


def test_the_pieces_of_a_recording_with_a_gap_can_be_chosen(tmp_path):
    path = recording(tmp_path, captures=[{}, {"sample_start": 9, "global_index": 50}])
    for variable, part in {"0": slice(9), "1": slice(9, None), "all": slice(None)}.items():
        np.testing.assert_array_equal(read_array(path, variable).ravel(), Y.ravel()[part])


def test_sigmf_is_big_endian_when_it_says_so(tmp_path):
    save_sigmf(tmp_path / "a.sigmf-meta", COUNTS.astype(">i2"), "ci16_be")
    np.testing.assert_array_equal(
        read_array(tmp_path / "a.sigmf-meta")[0], COUNTS @ [1, 1j] / 2**15
    )


def test_data_is_never_paired_with_the_metadata_of_other_data(tmp_path):
    with pytest.raises(ValueError, match="it holds a/a, b/b"):
        read_array(INPUTS / "two_recordings.sigmf")
    described = recording(tmp_path, {"dataset": "a.bin"}, name="a.bin")
    (2 * Y).tofile(tmp_path / "a.sigmf-data")
    with pytest.raises(ValueError, match="core:dataset"):
        read_array(tmp_path / "a.sigmf-data")
    for name in ("packed.sigmf", "packed.sigmf.gz"):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            archive.add(described, "a.sigmf-meta")
        with pytest.raises(ValueError, match="archive"):
            read_array(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "0.5+1i\n-1-0.25i\n0+1i\n",
        "0.5+1i,-1-0.25i,1i",
        " (5.0e-01+1.0e+00j)\n (-1.0e+00-2.5e-01j)\n (0.0e+00+1.0e+00j)\n",
        "# pilots\n (0.5+1j)  (-1-0.25j)  (0+1j)\n",
        "  0.5000 + 1.0000i  -1.0000 - 0.2500i   0.0000 + 1.0000i\n",
        '\ufeffpilots\r\n"0.5+i"\r\n"-1-0.25i"\r\n"i"\r\n\r\n',
        "Real part,Imaginary part,\n0.5,1,\n-1,-0.25,\n0,1,\n,,\n",
        "# imag,real\n1,0.5\n-0.25,-1\n1,0\n",
        ",I,Q\n0,0.5,1.0\n1,-1.0,-0.25\n2,0.0,1.0\n",
        ",0\n0,(0.5+1j)\n1,(-1-0.25j)\n2,1j\n",
        "re,im,note\n0.5,1,first\n-1,-0.25,\n0,1,checked again\n",
        "sep=;\nre;im\n0,5;1\n-1;-0,25\n0;1\n",
        "sep=|\r\nre|im\r\n0.5|1\r\n-1|-0.25\r\n0|1\r\n",
        "5G pilots, run 3\n\nreal\timag\n0,5\t1\n-1\t-0,25\n0\t1\n",
        "Pilots of the lab;\nReal (V);Imag (V)\n0,5;1\n-1;-0,25\n0;1\n",
        "I,Q\n[a.u.],[a.u.]\n0.5,1\n-1,-0.25\n0,1\n",
        're,im\n"0,5",1\n-1,"-0,25"\n0,1\n',
        "Pilots of the lab\npilots\n0,5+1i\n-1-0,25i\n1i\n",
        '"","re","im"\n"1",0.5,1\n"2",-1,-0.25\n"3",0,1\n',
        "Q;I\n1;0.5\n-0.25;-1\n1;0\n",
        "pilots_re\tpilots_im\n0.5\t1\n\N{MINUS SIGN}1\t-0.25\n0\t1\n",
    ],
)
def test_text_as_numpy_matlab_and_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert read_array(tmp_path / "p.csv").ravel().tolist() == [0.5 + 1j, -1 - 0.25j, 1j]


@pytest.mark.parametrize(
    "text, message",
    [
        ("1,,3\n4,5,6", "'' in row 1, column 2"),
        ("1,2,3\n4,5", "row 2, column 3"),
        ("0.7x\n1", "'0.7x' in row 1"),
        ("1,024;2,048", "mark for thousands"),
        ("0,5;1.024", "mark for thousands"),
        ("0,5\n1,25\n", "one column with decimal commas, or two"),
        ("pilots\n?\n1\n", "'\\?' in row 2"),
        ("re,im\n1,\n2,\n", "'' in row 2, column 2"),
        ("Title\n\nre,im\n1,2\n3,oops\n", "'oops' in row 5, column 2"),
        ("#N/A\n1", "'#N/A' in row 1"),
        ("n/a\n1", "'n/a' in row 1"),
        ('1\n""\n2', "'' in row 2"),
        ("1\n(1)", "row 2"),
        ("1\n\n2", "'' in row 2"),
        ("pilots\n\n1\n2", "'' in row 2"),
        ("0,1\n0.7,0.7\n", "the columns' numbers"),
        ("# mag phase\n1 0.78\n", "polar form"),
        ("re,re\n1,2", "each column once"),
        ("pilots\n", "must hold from 1"),
    ],
)
def test_text_that_could_be_misread_is_refused(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_array(tmp_path / "p.csv")


def test_long_text_is_refused_from_its_size(tmp_path):
    with open(tmp_path / "p.txt", "wb") as file:
        file.truncate(files.text.MAX_TEXT_BYTES + 1)
    with pytest.raises(ValueError, match="limit for text"):
        read_array(tmp_path / "p.txt")


@pytest.mark.parametrize("exists", [True, False])
def test_an_output_that_is_a_symbolic_link_writes_its_target(tmp_path, exists):
    target = tmp_path / "elsewhere" / "target.npz"
    if exists:
        write_arrays(target, {"y": 0 * Y})
    (tmp_path / "out.npz").symlink_to(target)
    write_arrays(tmp_path / "out.npz", {"y": Y})
    assert (tmp_path / "out.npz").is_symlink()
    np.testing.assert_array_equal(read_array(target), Y)


def test_an_output_has_the_permissions_of_an_ordinary_file_or_of_the_one_it_replaces(tmp_path):
    ordinary, path = tmp_path / "ordinary", tmp_path / "out.npz"
    ordinary.mkdir()
    with atomic(path) as scratch:
        scratch.touch()
        assert scratch.parent.stat().st_mode == ordinary.stat().st_mode  # Windows passes it on.
    path.chmod(0o600)
    write_arrays(path, {"y": Y})
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["folder.npz", "file/out.npz", "loop.npz", 300 * "x" + ".npz"])
def test_an_output_that_cannot_be_written_is_found_without_a_trace(tmp_path, name):
    (tmp_path / "folder.npz").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop.npz").symlink_to("loop.npz")
    with pytest.raises(OSError, match="must be a file that can be written"):
        output_file("output", tmp_path / name)
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("stated, shape", [(";", (2, 1)), (",", (2, 2))])
def test_a_stated_separator_answers_the_question_of_one_column_or_two(tmp_path, stated, shape):
    (tmp_path / "p.csv").write_text(f"sep={stated}\n0,5\n1,25\n")
    found = read_array(tmp_path / "p.csv", axes="frames,length")[..., 0]
    assert found.shape == shape and found[1, -1] == (25 if stated == "," else 1.25)


@pytest.mark.parametrize("save", [np.savez, lambda p, **a: scipy.io.savemat(p, a), save_v73])
@pytest.mark.parametrize(
    "real, imag", [("y_real", "y_imag"), ("yRe", "yIm"), ("y_I", "y_Q"), ("I", "Q"), ("re", "im")]
)
def test_two_real_arrays_named_as_parts_are_one_complex_array(tmp_path, save, real, imag):
    path = tmp_path / ("a.npz" if save is np.savez else "a.mat")
    save(path, **{imag: Y.imag, real: Y.real})
    np.testing.assert_array_equal(read_array(path), Y, strict=True)
    np.testing.assert_array_equal(read_array(path, real), Y.real, strict=True)


def test_parts_do_not_replace_an_array_or_join_across_shapes(tmp_path):
    np.savez(path := tmp_path / "a.npz", y=Y, y_real=0 * Y.real, y_imag=0 * Y.imag)
    np.testing.assert_array_equal(read_array(path, "y"), Y)
    np.savez(path, y_real=Y.real, y_imag=Y.imag[:1])
    with pytest.raises(ValueError, match=r"y_real \(5, 3, 2\), y_imag \(1, 3, 2\)"):
        read_array(path, prefer="y")


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf"])
def test_a_sigmf_checksum_is_checked_in_either_case(tmp_path, name):
    def read(checksum):
        recording(tmp_path, {"sha512": checksum})
        with tarfile.open(tmp_path / "a.sigmf", "w") as archive:
            for part in ("a.sigmf-data", "a.sigmf-meta"):
                archive.add(tmp_path / part, f"a/{part}")
        return read_array(tmp_path / name).ravel()

    checksum = hashlib.sha512(Y.tobytes()).hexdigest()
    for spelling in (checksum, checksum.upper()):
        np.testing.assert_array_equal(read(spelling), Y.ravel())
    with pytest.raises(ValueError, match="hash"):
        read(checksum.upper()[::-1])


STOPPED = """
import signal, sys
from ice_nb.storage import atomic
with atomic(sys.argv[1]) as scratch:
    scratch.write_text("half")
    signal.raise_signal(signal.SIGTERM)
"""


def test_sigterm_during_a_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    assert subprocess.run([sys.executable, "-c", STOPPED, path]).returncode == 128 + signal.SIGTERM
    assert os.listdir(tmp_path) == ["out.csv"] and path.read_text() == "old"


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_write_leaves_the_handler_of_sigterm_as_it_was(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    write_arrays(tmp_path / "out.npz", {"y": Y})
    assert signal.signal(signal.SIGTERM, before) == handler
