# It has libhadafs built in, since it uses more of that than hadafs.h gives.
executable('hadash',
  files(
    'arguments.c',
    'location.c',
    'main.c',
    'orders.c',
    'output.c',
    'site.c',
    'stat.c',
  ),
  objects: libhadafs.extract_all_objects(recursive: false),
  c_args: '-D_FILE_OFFSET_BITS=64',
  dependencies: [core, jansson, lwfs_client],
  install: true,
)
