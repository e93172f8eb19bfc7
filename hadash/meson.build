# What has no need of a server, and so is also tested alone.
hadash_expression = declare_dependency(
  link_with: static_library('hadash-expression',
    files('expression.c', 'format.c'),
    dependencies: core,
  ),
  dependencies: [hadafs_shared, cc.find_library('m')],
)

# It has libhadafs built in, since it uses more of that than hadafs.h gives.
executable('hadash',
  files(
    'arguments.c',
    'census.c',
    'df.c',
    'du.c',
    'find.c',
    'fsck.c',
    'group.c',
    'location.c',
    'ls.c',
    'main.c',
    'orders.c',
    'output.c',
    'regroup.c',
    'rm.c',
    'search.c',
    'site.c',
    'stat.c',
  ),
  objects: libhadafs.extract_all_objects(recursive: false),
  c_args: '-D_FILE_OFFSET_BITS=64',
  dependencies: [core, hadash_expression, jansson, lwfs_client],
  install: true,
)
