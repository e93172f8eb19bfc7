executable('relay', 'relay.c', dependencies: core)
executable('roundtrip', 'roundtrip.c', dependencies: core)
executable('crowd', 'crowd.c', dependencies: lwfs_client)

mpi = dependency('mpi', language: 'c', required: get_option('mpi'))
if not mpi.found()
  subdir_done()
endif

formats = []
foreach name, library : {'hdf5': hdf5, 'netcdf': netcdf}
  if library.found()
    formats += declare_dependency(
      sources: files('program' / name + '.c'),
      compile_args: '-DHAVE_' + name.to_upper(),
      dependencies: library,
    )
  endif
endforeach

executable('spillway-bench',
  files(
    'program/api.c',
    'program/block.c',
    'program/box.c',
    'program/checkpoint.c',
    'program/data.c',
    'program/hadafs.c',
    'program/limit.c',
    'program/load.c',
    'program/main.c',
    'program/meta.c',
    'program/mpiio.c',
    'program/pass.c',
    'program/pattern.c',
    'program/posix.c',
    'program/report.c',
    'program/snapshot.c',
    'program/subcommand.c',
    'program/team.c',
  ),
  dependencies: [core, formats, hadafs_client, jansson, mpi, dependency('libxxhash')],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
