# What the HDF5 and NetCDF plugins share.
plugin_support = declare_dependency(
  link_with: static_library('hadafs-plugin', 'host.c', 'route.c',
    dependencies: [core, dependency('dl')],
  ),
  link_args: '-Wl,--exclude-libs,ALL,--gc-sections,-z,nodelete',
  dependencies: core,
)
