# What daemons and commands need to start: the config, the key file and the log.
core_setup = static_library('core-setup',
  files(),
  include_directories: top,
  dependencies: [inih, sodium, threads],
  link_with: core_wire,
)
