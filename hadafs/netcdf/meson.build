netcdf = dependency('netcdf', method: 'pkg-config', include_type: 'system',
  required: get_option('netcdf').require(hdf5.found(), error_message: 'it needs the HDF5 driver'),
)
if not netcdf.found()
  subdir_done()
endif

# It does not link NetCDF, so that it can be preloaded into any program.
shared_library('hadafs_netcdf', 'plugin.c',
  dependencies: [netcdf.partial_dependency(compile_args: true, includes: true), plugin_support],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'plugin.map',
  link_depends: 'plugin.map',
  version: '1.0.0',
  install: true,
)

install_headers('../../include/hadafs_netcdf.h')

# A program may call none of the wrappers by name, and must keep the libraries all the same.
import('pkgconfig').generate(
  name: 'hadafs-netcdf',
  description: 'Takes NetCDF files to HADAFS, with or without a mount',
  libraries: ['-L${libdir}',
              '-Wl,--push-state,--no-as-needed,-lhadafs_netcdf,-lhadafs_hdf5_shim,--pop-state'],
  requires: ['libio', 'netcdf'],
)
