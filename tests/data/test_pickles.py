import pickle
import struct
import tracemalloc

import numpy as np
import pytest

from bieru_jax.data.pickles import load_pickle

RECONSTRUCT = np.zeros(1).__reduce__()[:2]


class Reduces:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_and_arrays_come_back(protocol):
    grid = np.arange(6.0).reshape(2, 3)
    arrays = [grid, grid.T, grid.astype(">f4"), grid > 2, np.array(["é", "bc"]), np.zeros(0, int)]
    scalars = [np.float32(0.5), np.bytes_(b"hi"), np.bytes_(b""), np.str_("é"), b"\xff", b"", None]
    value = {"arrays": arrays, np.int64(7): scalars, "ids": ({3}, frozenset({"a"}))}
    read = load_pickle(pickle.dumps(value, protocol))
    for found, wanted in zip(read["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert read[7] == [0.5, b"hi", "", "é", b"\xff", b"", None]
    assert read["ids"] == [[3], ["a"]]


def test_numpy_1_module_names():
    content = pickle.dumps(np.arange(3), 2).replace(b"numpy._core", b"numpy.core")
    assert load_pickle(content).tolist() == [0, 1, 2]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: np.array([x], object)])
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_is_never_run(tmp_path, protocol, wrap):
    content = pickle.dumps(wrap(Reduces(open, (str(tmp_path / "ran"), "w"))), protocol)
    with pytest.raises(ValueError, match="only plain data"):
        load_pickle(content)
    assert not (tmp_path / "ran").exists()


def test_an_object_array_is_only_a_list():
    assert load_pickle(pickle.dumps(np.array(["a", 1], object))) == ["a", 1]


def doubled(times):
    value = ["x" * 100]
    for _ in range(times):
        value = [value, value]
    return pickle.dumps(value)


def array_of(shape, dtype, data):
    return pickle.dumps(Reduces(*RECONSTRUCT, (1, shape, np.dtype(dtype), False, data)))


REFUSED = {
    "bytes as pointers": array_of((1,), object, b"A" * 8),
    "pointers in a record": array_of((1,), [("a", object)], b"A" * 8),
    "shape beyond its data": array_of((2**31,), "f8", b"A" * 8),
    "endless empty rows": array_of((2**40, 0), "f8", b""),
    "bare ndarray": pickle.dumps(Reduces(np.ndarray, ((2**31,),))),
    "bytes of a size": pickle.dumps(Reduces(bytes, (2**31,))),
    "stated bytes": b"\x80\x04\x8e" + struct.pack("<Q", 2**31) + b".",
    "stated bytearray": b"\x80\x05\x96" + struct.pack("<Q", 2**31) + b".",
    "one list named many times": doubled(28),
    "a list inside itself": b"]q\x00h\x00a.",
    "deep tuple as a key": b"\x80\x02})" + b"\x85" * 10_000 + b"Ns.",
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_tiny_file_cannot_take_much_memory(case):
    tracemalloc.start()
    try:
        with pytest.raises((ValueError, TypeError, EOFError)):
            load_pickle(REFUSED[case])
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_huge_memo_index_costs_nothing():
    assert load_pickle(b"K\x07r\xff\xff\xff\x7f.") == 7
