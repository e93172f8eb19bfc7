"""What child processes do with netCDF4-python."""
import netCDF4
import numpy as np

FIELD = np.arange(200_000.0).reshape(200, 1000)
kept = {}


def keep_new(path, kind, **options):
    file = kept["file"] = netCDF4.Dataset(path, "w", format=kind, **options)
    file.createDimension("time", None)
    file.createDimension("x", 1000)
    file.createVariable("step", "i4", ["time"])
    file.createVariable("field", "f8", ["time", "x"])


def add_records(count):
    file = kept["file"]
    for step in range(len(file["step"]), len(file["step"]) + count):
        file["step"][step] = step
        file["field"][step] = FIELD[step % len(FIELD)]


def close():
    kept.pop("file").close()


def write_sample(path, kind):
    """The second sitting makes the header grow, which moves all the data of a classic file."""
    keep_new(path, kind)
    add_records(150)
    close()
    kept["file"] = netCDF4.Dataset(path, "a")
    kept["file"].history = "extended " * 100
    add_records(50)
    close()


def write_large(path):
    """It has 36 MB."""
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None)
        file.createDimension("x", 100_000)
        file.createVariable("field", "f8", ["time", "x"])[:] = np.ones((45, 100_000))


def check_sample(path, kind):
    with netCDF4.Dataset(path) as file:
        assert file.data_model == kind
        assert np.array_equal(file["field"][:], FIELD)
        assert file["step"][:].tolist() == list(range(200))
