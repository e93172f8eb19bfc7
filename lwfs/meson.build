# The protocol and the client, which LIBIO also links.
lwfs_wire = static_library('lwfs-wire',
  files(
    'client/client.c',
    'client/dial.c',
    'handshake.c',
    'protocol.c',
  ),
  include_directories: top,
  link_with: core_wire,
)

lwfs_client = declare_dependency(
  link_with: [
    static_library('lwfs-status', 'client/status.c', dependencies: core, link_with: lwfs_wire),
    lwfs_wire,
  ],
  dependencies: core,
)

lwfs_server = declare_dependency(
  link_with: static_library('lwfs-server',
    files(
      'server/greeting.c',
      'server/posix/attrs.c',
      'server/posix/backend.c',
      'server/posix/data.c',
      'server/posix/files.c',
      'server/posix/locks.c',
      'server/posix/names.c',
      'server/request.c',
      'server/server.c',
      'server/session.c',
      'server/worker.c',
    ),
    dependencies: core,
    link_with: lwfs_wire,
  ),
  dependencies: lwfs_client,
)

executable('lwfsd', 'server/main.c',
  dependencies: lwfs_server,
  install: true,
  install_dir: get_option('sbindir'),
)
