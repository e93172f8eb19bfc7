# What the servers and hadash both know.
hadafs_shared = declare_dependency(
  link_with: static_library('hadafs-shared',
    files('filter.c', 'map.c', 'staging.c', 'summary.c'),
    dependencies: core,
  ),
)

subdir('server')

executable('hadafsd', 'server/main.c',
  dependencies: hadafs_server,
  install: true,
  install_dir: get_option('sbindir'),
)

executable('mount.hadafs', 'fuse/main.c',
  dependencies: lwfs_fuse,
  install: true,
  install_dir: get_option('sbindir'),
)
subdir('client')
subdir('plugin')
subdir('hdf5')
subdir('netcdf')
