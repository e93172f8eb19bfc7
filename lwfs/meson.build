# The protocol and the client, which LIBIO also links.
lwfs_wire = static_library('lwfs-wire',
  files(
    'bypass.c',
    'client/channel.c',
    'client/client.c',
    'client/dial.c',
    'client/loan.c',
    'client/locking.c',
    'client/moving.c',
    'client/outbox.c',
    'client/placing.c',
    'client/pulsing.c',
    'client/reader.c',
    'client/ring.c',
    'client/stager.c',
    'client/syncing.c',
    'client/tender.c',
    'client/unsynced.c',
    'handshake.c',
    'protocol.c',
    'pulse.c',
    'servers.c',
    'usage.c',
  ),
  include_directories: top,
  link_with: core_wire,
)

lwfs_status_source = files('client/identity.c', 'client/status.c')

lwfs_client = declare_dependency(
  link_with: [
    static_library('lwfs-rules', 'health.c', 'rules.c', dependencies: [core, xxhash]),
    static_library('lwfs-status', lwfs_status_source, dependencies: core, link_with: lwfs_wire),
    lwfs_wire,
  ],
  dependencies: core,
)

record_needs = [core, jansson, dependency('libxxhash')]
lwfs_record = declare_dependency(
  link_with: static_library('lwfs-record',
    files(
      'record/format.c',
      'record/meter.c',
      'record/ranking.c',
      'record/record.c',
      'record/sketch.c',
      'record/timeline.c',
    ),
    dependencies: record_needs,
    link_with: lwfs_wire,
  ),
  dependencies: record_needs,
)

monitor = declare_dependency(dependencies: [exporter, lwfs_record])

lwfs_server = declare_dependency(
  link_with: static_library('lwfs-server',
    files(
      'server/door.c',
      'server/accounts.c',
      'server/exchange.c',
      'server/greeting.c',
      'server/monitor/archive.c',
      'server/monitor/events.c',
      'server/monitor/metrics.c',
      'server/monitor/monitor.c',
      'server/monitor/notes.c',
      'server/monitor/queries.c',
      'server/monitor/rows.c',
      'server/peers.c',
      'server/posix/attrs.c',
      'server/posix/backend.c',
      'server/posix/data.c',
      'server/posix/files.c',
      'server/posix/locks.c',
      'server/posix/names.c',
      'server/program.c',
      'server/request.c',
      'server/server.c',
      'server/session.c',
      'server/sharing/admission.c',
      'server/sharing/answers.c',
      'server/sharing/book.c',
      'server/sharing/chair.c',
      'server/sharing/envoy.c',
      'server/sharing/flows.c',
      'server/sharing/level.c',
      'server/sharing/peer.c',
      'server/sharing/sharing.c',
      'server/sharing/vitals.c',
      'server/silence.c',
      'server/stall.c',
      'server/tenancy.c',
      'server/worker.c',
      'server/writes.c',
    ),
    dependencies: [core, lwfs_client, monitor, cc.find_library('m')],
    link_with: lwfs_wire,
  ),
  dependencies: [lwfs_client, monitor],
)

executable('lwfsd', 'server/main.c',
  dependencies: lwfs_server,
  install: true,
  install_dir: get_option('sbindir'),
)

lwfs_fuse = declare_dependency(
  link_with: static_library('lwfs-fuse',
    files(
      'fuse/attrs.c',
      'fuse/board.c',
      'fuse/caller.c',
      'fuse/control.c',
      'fuse/data.c',
      'fuse/fstab.c',
      'fuse/grants.c',
      'fuse/guard.c',
      'fuse/listing.c',
      'fuse/locks.c',
      'fuse/loop.c',
      'fuse/mend.c',
      'fuse/mount.c',
      'fuse/moves.c',
      'fuse/names.c',
      'fuse/nodes.c',
      'fuse/opens.c',
      'fuse/options.c',
      'fuse/probe.c',
      'fuse/process.c',
      'fuse/program.c',
      'fuse/routing.c',
      'fuse/stages.c',
      'fuse/usage.c',
      'fuse/users.c',
      'fuse/xattrs.c',
    ),
    dependencies: [lwfs_client, fuse, jansson],
  ),
  dependencies: [lwfs_client, fuse, jansson],
)

executable('mount.lwfs', 'fuse/main.c',
  dependencies: lwfs_fuse,
  install: true,
  install_dir: get_option('sbindir'),
)

install_headers('../include/lwfs.h')
