subdir('server')

if is_variable('hadafs_server')
  executable('hadafsd', 'server/main.c',
    dependencies: [hadafs_server, lwfs_server],
    install: true,
    install_dir: get_option('sbindir'),
  )
endif

executable('mount.hadafs', 'fuse/main.c',
  dependencies: lwfs_fuse,
  install: true,
  install_dir: get_option('sbindir'),
)
subdir('client')
