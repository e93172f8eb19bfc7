project('spillway', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSPILLWAY_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-ffunction-sections',
  '-fdata-sections',
  '-Wshadow',
  '-Wmissing-prototypes',
  language: 'c',
)
top = include_directories('.', 'include')

threads = dependency('threads')
fuse = dependency('fuse3', version: '>= 3.14')
inih = dependency('inih')
jansson = dependency('jansson')
sodium = dependency('libsodium')
xxhash = dependency('libxxhash')
cc.has_header('uthash.h', required: true)

subdir('core')
subdir('lwfs')
subdir('hadafs')
subdir('hadash')
subdir('libio')
subdir('rofs')
subdir('spillway')
subdir('bench')
subdir('docs/man')
subdir('packaging')
subdir('tests')
