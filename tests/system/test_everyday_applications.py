"""Whole programs: language runtimes, scientific libraries, compilers."""
import os
import subprocess
import sys
import time

from harness.cases import blob, check, everyday_case, get, make_tree, needs, put, run, same


@needs(modules=["h5py", "numpy"])
@everyday_case
def test_hdf5_file_can_be_extended_and_is_locked():
    """
    An HDF5 file can be created, reopened, extended and read, and its lock keeps a second writer
    out.
    """
    os.environ.pop("HDF5_USE_FILE_LOCKING", None)
    import h5py
    import numpy as np

    want = np.arange(60_000.0).reshape(600, 100)
    with h5py.File("f.h5", "w") as f:
        f.create_dataset(
            "g/x", data=want[:400], chunks=(64, 64), maxshape=(None, 100), compression="gzip"
        )
    with h5py.File("f.h5", "r+") as f:
        f["g/x"].resize(600, 0)
        f["g/x"][400:] = want[400:]
        f.attrs["step"] = 2
        other = subprocess.run(
            [sys.executable, "-c", "import h5py; h5py.File('f.h5', 'r+')"],
            capture_output=True,
            text=True,
        )
        check(
            other.returncode and "errno = 11" in other.stderr,
            f"second writer: {other.stderr[-200:] or 'let in'}",
        )
    with h5py.File("f.h5", "r") as f:
        same(f["g/x"][...].tobytes(), want.tobytes(), "dataset")
        same(int(f.attrs["step"]), 2, "attribute")


@needs(modules=["netCDF4", "numpy"])
@everyday_case
def test_netcdf_files_take_new_records():
    """
    Classic and NetCDF-4 files take new records and a grown header on reopening, and can be
    clobbered.
    """
    import netCDF4
    import numpy as np

    want = np.arange(4000, dtype="f4").reshape(4, 1000)
    for kind in ("NETCDF3_64BIT_OFFSET", "NETCDF4"):
        put("f.nc", blob(100_000))
        with netCDF4.Dataset("f.nc", "w", format=kind) as f:
            f.createDimension("t", None)
            f.createDimension("x", 1000)
            f.createVariable("v", "f4", ("t", "x"))[:2] = want[:2]
        with netCDF4.Dataset("f.nc", "a") as f:
            f.history = "h" * 5000
            f["v"][2:4] = want[2:]
        with netCDF4.Dataset("f.nc") as f:
            same(f["v"][:].tobytes(), want.tobytes(), f"{kind} records")
            same(f.history, "h" * 5000, f"{kind} attribute")


@needs(programs=["gcc", "make"], mount=True)
@everyday_case
def test_program_built_in_place_runs_at_once():
    """A program linked in place runs at once; make rebuilds after an edit, and only then."""
    put("Makefile", b"prog: prog.c\n\tgcc -o prog prog.c\n")
    for word in ("first", "other"):
        put("prog.c", b'int puts(const char *); int main(void) { puts("%s"); }\n' % word.encode())
        run("make", "-s")
        same(run("./prog"), word + "\n", "program output")
        run("make", "-q")
        time.sleep(0.03)  # the next edit needs a later tick of the file system's clock


@needs(programs=["gcc"], mount=True)
@everyday_case
def test_library_finds_its_dependency_by_origin():
    """Python imports a package whose library finds its own dependency through $ORIGIN."""
    os.makedirs("site/pkg/libs")
    put("dep.c", b"int dep(void) { return 40; }\n")
    put("ext.c", b"int dep(void); int ext(void) { return dep() + 2; }\n")
    run("gcc", "-shared", "-fPIC", "-o", "site/pkg/libs/libdep.so", "dep.c")
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-o",
        "site/pkg/ext.so",
        "ext.c",
        "-Lsite/pkg/libs",
        "-ldep",
        "-Wl,-rpath,$ORIGIN/libs",
    )
    put(
        "site/pkg/__init__.py",
        b"import ctypes\nanswer = ctypes.CDLL(__path__[0] + '/ext.so').ext()\n",
    )
    os.rename("site", "env")
    for attempt in ("first", "second"):
        out = run(
            sys.executable,
            "-c",
            "import pkg; print(pkg.answer, pkg.__file__)",
            env={**os.environ, "PYTHONPATH": os.path.abspath("env")},
        )
        same(out, f"42 {os.path.abspath('env/pkg/__init__.py')}\n", f"{attempt} import")


@needs(programs=["git"])
@everyday_case
def test_git_repository_survives_commit_gc_and_clone():
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    make_tree("repo")
    run(*git, "init", "-q", "repo")
    for step in (["add", "."], ["commit", "-qm", "first"], ["gc", "-q"], ["fsck", "--strict"]):
        run(*git, "-C", "repo", *step)
    same(run(*git, "-C", "repo", "status", "--porcelain"), "", "changes after the commit")
    run(*git, "clone", "-q", "repo", "clone")
    same(get("clone/a/f4"), get("repo/a/f4"), "cloned file")


def test_fortified_c_mixes_stdio_and_descriptors(anyones_workdir, program):
    here = anyones_workdir
    here.run(program("fortified_stdio.c", "-D_FORTIFY_SOURCE=2"), here.path() / "f")
    same(here.process().call(get, "f"), b"step 42\nmore\nflushed by exit\n", "content")


def test_cxx_streams_write_seek_and_append(anyones_workdir, program):
    here = anyones_workdir
    here.run(program("streams.cc"), here.path() / "f")
    numbers = [7, *range(1, 5000)]
    want = "".join(f"{n}\n" for n in [*numbers, sum(numbers)])
    same(here.process().call(get, "f"), want.encode(), "content")


def test_fortran_records_behave(anyones_workdir, program):
    """Sequential, direct-access and scratch files, with ENDFILE cutting off the rest."""
    here = anyones_workdir
    here.run(program("records.f90"), env={"GFORTRAN_TMPDIR": str(here.path())})
    reader = here.process()
    same(integers(reader.call(get, "seq")), [4, 1, 4, 4, 2, 4, 4, 100, 4], "sequential file")
    same(integers(reader.call(get, "dir")), [9, 0, 36], "direct-access file")
    same(sorted(reader.os.listdir(".")), ["dir", "seq"], "leftovers")


@needs(programs=["mpirun"])
def test_mpi_ranks_write_and_replace_a_checkpoint(anyones_workdir, program):
    here = anyones_workdir
    here.run("mpirun", "-np", "2", program("mpi_checkpoint.c"), here.path() / "ckpt")
    same(integers(here.process().call(get, "ckpt")), list(range(1, 50_003)), "checkpoint")


def integers(data):
    return list(memoryview(data).cast("i"))
