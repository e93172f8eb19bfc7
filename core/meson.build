subdir('verbs')

# Only its header is used here: the library is loaded by the process that needs it.
munge = dependency('munge', required: get_option('munge'))

# What LIBIO also links. It runs inside other people's programs, so it stays small.
core_wire = static_library('core-wire',
  files(
    'clock.c',
    'credential.c',
    'guest.c',
    'munge_ticket.c',
    'passing.c',
    'payload.c',
    'socket.c',
    'stream.c',
    'ticket.c',
    'wait.c',
  ),
  verbs_sources,
  include_directories: top,
  c_args: munge.found() ? '-DHAVE_MUNGE' : [],
  dependencies: [sodium.partial_dependency(compile_args: true),
                 munge.partial_dependency(compile_args: true), threads, verbs_headers],
)

subdir('setup')

core = declare_dependency(
  link_with: [core_setup, core_wire],
  include_directories: top,
  dependencies: [inih, sodium, threads],
)

# Only daemons serve /metrics.
exporter_needs = [core, dependency('libmicrohttpd')]
exporter = declare_dependency(
  link_with: static_library('core-exporter', files('neighbour.c', 'setup/exporter.c'),
    dependencies: exporter_needs,
  ),
  dependencies: exporter_needs,
)
