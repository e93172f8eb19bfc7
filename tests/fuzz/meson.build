# libFuzzer targets. To run one for real, with its seeds:
#   CC=clang meson setup build-fuzz -Dfuzz=true -Db_sanitize=address,undefined -Db_lundef=false \
#     -Dc_args=-fsanitize=fuzzer-no-link
#   ninja -C build-fuzz && build-fuzz/tests/fuzz/fuzz_config $(mktemp -d) tests/fuzz/seeds/config

drawing = declare_dependency(sources: 'draw.c')
visitor = declare_dependency(sources: 'visitor.c', dependencies: drawing)

# fuzz_NAME.c, and what it needs beyond core.
fuzz_targets = {
  'client': [lwfs_client, drawing],
  'config': [],
  'expression': hadash_expression,
  'hadafs_format': hadafs_server,
  'hadafsd': [hadafs_server, visitor],
  'handshake': lwfs_client,
  'hostlist': [],
  'job_plan': job_plan,
  'job_record': [spillway_findings, lwfs_client],
  'libio_texts': libio_texts,
  'lwfsd': [lwfs_server, visitor],
  'mount_options': lwfs_fuse,
  'pdu': rofs_iscsi,
  'plugin_route': plugin_code,
  'reply': lwfs_client,
  'request': lwfs_client,
  'ring': lwfs_client,
  'rofs_text': rofs_client,
  'sharing': lwfs_server,
  'size': [],
  'staging': hadafs_server,
  'stream': [],
  'verbs_message': [],
}

fs = import('fs')
foreach name, needs : fuzz_targets
  program = executable('fuzz_' + name, 'fuzz_@0@.c'.format(name),
    c_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
    dependencies: [core, needs],
  )

  # As a test it makes a short, repeatable run. New inputs go to the first directory.
  runs = name in ['hadafsd', 'lwfsd'] ? '2000' : '20000'
  lengths = name in ['client', 'hadafsd', 'lwfsd'] ? ['-len_control=0', '-max_len=512'] : []
  found = meson.current_build_dir() / 'fuzz_@0@.p'.format(name) / 'found'
  seeds = meson.current_source_dir() / 'seeds' / name
  test('fuzz_' + name, program,
    args: ['-seed=1', '-runs=' + runs, lengths, '-create_missing_dirs=1', found,
           fs.is_dir(seeds) ? seeds : []],
    suite: 'fuzz',
    timeout: 900,
  )
endforeach
