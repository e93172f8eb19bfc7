# On Debian, "hdf5" may name a parallel build, while its tools and NetCDF use the serial one.
hdf5_package = get_option('hdf5_package')
if hdf5_package == ''
  hdf5_package = dependency('hdf5-serial', required: false).found() ? 'hdf5-serial' : 'hdf5'
endif
hdf5 = dependency(hdf5_package,
  version: '>= 1.10.2',
  method: 'pkg-config',
  include_type: 'system',
  required: get_option('hdf5'),
)
if not hdf5.found()
  subdir_done()
endif
hdf5_headers = hdf5.partial_dependency(compile_args: true, includes: true)

shared_library('hadafs_hdf5',
  files('cache.c', 'driver.c', 'entry.c', 'errors.c', 'store.c'),
  dependencies: [hadafs_client, hdf5, plugin_support],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'driver.map',
  link_depends: 'driver.map',
  version: '1.0.0',
  install: true,
  install_rpath: '$ORIGIN',
)

only_hdf5_names = {
  'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'shim.map',
  'link_depends': 'shim.map',
}

# These two load the driver, and HDF5 with it, only when it is needed.
shared_library('hadafs_hdf5_shim',
  files('door.c', 'shim.c'),
  dependencies: [hdf5_headers, plugin_support],
  kwargs: only_hdf5_names,
  version: '1.0.0',
  install: true,
)

shared_library('hadafs_hdf5_plugin',
  files('door.c', 'module.c'),
  dependencies: [hdf5_headers, plugin_support],
  kwargs: only_hdf5_names,
  install: true,
  install_dir: get_option('libdir') / 'hdf5/plugin',
)

install_headers('../../include/hadafs_hdf5.h')

import('pkgconfig').generate(
  name: 'hadafs-hdf5',
  description: 'An HDF5 virtual file driver for HADAFS',
  libraries: ['-L${libdir}', '-lhadafs_hdf5'],
  requires: hdf5_package,
)
