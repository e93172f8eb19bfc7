# LIBIO has one too, on a node that mounts nothing.
bridge_source = files('bridge.c')

# For the commands that give orders.
orders_source = files('../staging.c', 'orders.c')

# It exports hadafs.h and nothing else.
libhadafs = shared_library('hadafs',
  files(
    'attrs.c',
    'behind.c',
    'bridge.c',
    'connection.c',
    'data.c',
    'file.c',
    'lanes.c',
    'listing.c',
    'locks.c',
    'names.c',
    'open.c',
    'place.c',
    'ranges.c',
    'xattrs.c',
  ),
  c_args: '-D_FILE_OFFSET_BITS=64',
  link_args: ['-Wl,--gc-sections,-Bsymbolic-functions,-z,nodelete',
              '-Wl,--version-script=' + meson.current_source_dir() / 'hadafs.map'],
  link_depends: 'hadafs.map',
  dependencies: lwfs_client,
  version: '1.0.0',
  install: true,
)

hadafs_client = declare_dependency(link_with: libhadafs, include_directories: top)

install_headers('../../include/hadafs.h')
install_data('example.c',
  rename: 'hadafs.c',
  install_dir: get_option('datadir') / 'doc/spillway/examples',
)

import('pkgconfig').generate(
  name: 'hadafs',
  description: 'POSIX-shaped calls on HADAFS, with nothing mounted',
  libraries: ['-L${libdir}', '-lhadafs'],
  extra_cflags: '-D_FILE_OFFSET_BITS=64',
)
