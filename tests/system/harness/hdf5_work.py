"""What child processes do with h5py."""
import os

import h5py
import numpy as np

FIELD = np.arange(300_000.0).reshape(600, 500)
kept = {}


def libraries():
    with open("/proc/self/maps") as maps:
        return maps.read()


def write_sample(path, **options):
    """Every kind of layout, large and small, in two sittings."""
    with h5py.File(path, "w", **options) as file:
        file["field"] = FIELD
        file.create_dataset("packed", data=FIELD[:200], chunks=(16, 50), maxshape=(None, 500),
                            compression="gzip")
        file["texts"] = [f"line {n}" * n for n in range(50)]
        for n in range(100):
            file[f"small/{n}"] = FIELD[n, :n + 1]
    with h5py.File(path, "a") as file:
        file["packed"].resize(600, axis=0)
        file["packed"][200:] = FIELD[200:]
        file["small"].attrs["count"] = 99
        del file["small/0"]


def check_sample(path):
    with h5py.File(path) as file:
        assert np.array_equal(file["field"], FIELD) and np.array_equal(file["packed"], FIELD)
        assert file["texts"][49] == b"line 49" * 49
        assert len(file["small"]) == file["small"].attrs["count"] == 99
        assert all(np.array_equal(file[f"small/{n}"], FIELD[n, :n + 1]) for n in range(1, 100))


def write_small_datasets(path, count):
    with h5py.File(path, "w") as file:
        for n in range(count):
            file[str(n)] = FIELD[0, :16]


def write_items(path, **items):
    with h5py.File(path, "w") as file:
        file.update(items)


def link(path, **targets):
    """Makes a file of external links, and gives the names behind each."""
    with h5py.File(path, "w") as file:
        file.update({name: h5py.ExternalLink(target, "/") for name, target in targets.items()})
        return [list(file[name]) for name in targets]


def read_item(path, name, **options):
    with h5py.File(path, **options) as file:
        return file[name][()].tolist()


def keep_open(path, mode, **options):
    kept["file"] = h5py.File(path, mode, **options)


def driver_name(path):
    with h5py.File(path) as file:
        return file.driver


def is_the_kept_file(path):
    with h5py.File(path, "r+") as file:
        return file["/"] == kept["file"]["/"]


def put(name, value):
    kept["file"][name] = value


def put_many(count, words):
    for n in range(count):
        put(f"many-{len(kept['file'])}-{n}", np.zeros(words))


def get(name):
    return kept["file"][name][()].tolist()


def flush():
    kept["file"].flush()


def sync():
    flush()
    os.fsync(kept["file"].id.get_vfd_handle())


def close():
    kept.pop("file").close()


def start_series(path):
    keep_open(path, "w", libver="latest")
    kept["series"] = kept["file"].create_dataset("series", (0, 100), "f8", chunks=(3, 100),
                                                 maxshape=(None, 100))
    kept["file"].swmr_mode = True


def extend_series(rows):
    series = kept["series"]
    for row in range(len(series), rows):
        series.resize(row + 1, axis=0)
        series[row] = FIELD[row, :100]
        series.flush()


def follow_series(rows):
    """Reads along until there are that many rows. The last one seen may be not yet written."""
    series = kept.get("series") or kept.setdefault("series", kept["file"]["series"])
    while True:
        series.refresh()
        found = series[()]
        assert np.array_equal(found[:-1], FIELD[:len(found), :100][:-1])
        if np.array_equal(found, FIELD[:rows, :100]):
            return


def extend_or_follow(rank, rows):
    (follow_series if rank else extend_series)(rows)


def is_hdf5(path):
    return h5py.h5f.is_hdf5(os.fsencode(path))
