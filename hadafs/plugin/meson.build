# What the HDF5 and NetCDF plugins share.
plugin_code = declare_dependency(
  link_with: static_library('hadafs-plugin', 'host.c', 'route.c',
    dependencies: [core, dependency('dl')],
  ),
  dependencies: core,
)

plugin_support = declare_dependency(
  link_args: '-Wl,--exclude-libs,ALL,--gc-sections,-z,nodelete',
  dependencies: plugin_code,
)
