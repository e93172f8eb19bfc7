subdir('verbs')

# What LIBIO also links. It runs inside other people's programs, so it stays small.
core_wire = static_library('core-wire',
  files(
    'clock.c',
    'credential.c',
    'guest.c',
    'passing.c',
    'payload.c',
    'socket.c',
    'stream.c',
    'ticket.c',
    'wait.c',
  ),
  verbs_sources,
  include_directories: top,
  dependencies: [sodium.partial_dependency(compile_args: true), threads, verbs_headers],
)

subdir('setup')

core = declare_dependency(
  link_with: [core_setup, core_wire],
  include_directories: top,
  dependencies: [inih, sodium, threads],
)
