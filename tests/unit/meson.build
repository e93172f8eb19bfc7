cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

rig = declare_dependency(
  link_with: static_library('rig', 'rig.c', dependencies: [cmocka, lwfs_server]),
  dependencies: lwfs_server,
)

# test_NAME.c, and what it needs beyond core.
unit_tests = {
  'bypass': lwfs_client,
  'chair': lwfs_server,
  'config': [],
  'daemon': [],
  'expression': hadash_expression,
  'failover': lwfs_client,
  'hadafs_format': hadafs_server,
  'hadafs_map': hadafs_shared,
  'handshake': lwfs_client,
  'hdf5_cache': declare_dependency(sources: files('../../hadafs/hdf5/cache.c')),
  'hostlist': [],
  'job_plan': job_plan,
  'job_record': [spillway_findings, lwfs_client],
  'keyfile': [],
  'level': lwfs_server,
  'libio_texts': libio_texts,
  'link': [],
  'log': [],
  'mount_options': lwfs_fuse,
  'nearest': [],
  'placing': lwfs_client,
  'plugin_route': plugin_support,
  'protocol': lwfs_client,
  'reader': rig,
  'ring': lwfs_client,
  'rofs_cache': rofs_cache,
  'rofs_iscsi': rofs_iscsi,
  'rofs_store': rofs_store,
  'rofs_text': rofs_client,
  'rules': lwfs_client,
  'server_files': rig,
  'server_login': rig,
  'server_operations': rig,
  'server_sessions': rig,
  'size': [],
  'stager': rig,
  'staging': hadafs_server,
  'stream': [],
  'throttle': lwfs_server,
  'ticket': [],
  'verbs_message': [],
}

foreach name, needs : unit_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: [cmocka, core, needs],
  )
  test(name, program, suite: 'unit', protocol: 'tap', env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach

# It needs a device, so tests/system/test_verbs.py runs it, in the guest.
if has_verbs
  executable('test_verbs', 'test_verbs.c', dependencies: [cmocka, core, verbs_headers])
endif
