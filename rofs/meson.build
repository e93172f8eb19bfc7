# What `spillway` also links, to watch the servers and to take down a node's mounts.
rofs_client = declare_dependency(
  link_with: static_library('rofs-client',
    files('channel.c', 'client.c', 'image.c', 'node/mounts.c', 'node/tools.c', 'order.c'),
    dependencies: [core, jansson],
  ),
  dependencies: [core, jansson],
)

iscsi_needs = [core, dependency('libisal'), dependency('libmd')]
rofs_iscsi = declare_dependency(
  link_with: static_library('rofs-iscsi',
    files(
      'iscsi/chap.c',
      'iscsi/command.c',
      'iscsi/keys.c',
      'iscsi/login.c',
      'iscsi/pages.c',
      'iscsi/pdu.c',
      'iscsi/scsi.c',
      'iscsi/session.c',
    ),
    dependencies: iscsi_needs,
  ),
  dependencies: iscsi_needs,
)

rofs_store = declare_dependency(
  link_with: static_library('rofs-store', files('server/shelf.c', 'server/store.c'),
    dependencies: rofs_client,
  ),
  dependencies: rofs_client,
)

executable('rofsd',
  files(
    'server/allowance.c',
    'server/bytes.c',
    'server/catalog.c',
    'server/extents.c',
    'server/intake.c',
    'server/main.c',
    'server/metrics.c',
    'server/pack.c',
    'server/peers.c',
    'server/server.c',
    'server/source.c',
    'server/targets.c',
    'server/tree.c',
    'server/visit.c',
  ),
  dependencies: [exporter, rofs_iscsi, rofs_store, dependency('libsquashfs1')],
  install: true,
  install_dir: get_option('sbindir'),
)

rofs_cache = declare_dependency(
  link_with: static_library('rofs-cache', 'node/cache.c', dependencies: core),
)

executable('rofs',
  files(
    'command/build.c',
    'command/catalog.c',
    'command/common.c',
    'command/main.c',
    'command/mount.c',
    'command/publish.c',
    'command/trace.c',
    'node/attach.c',
    'node/fuse_source.c',
    'node/holder.c',
    'node/initiator.c',
    'node/kernel_source.c',
  ),
  dependencies: [rofs_cache, rofs_client, rofs_iscsi, fuse, dependency('libiscsi')],
  install: true,
)
