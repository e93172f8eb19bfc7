# It exports its wrappers and libio.h, and needs nothing but libc at run time.
libio = shared_library('io',
  files(
    'call.c',
    'directories.c',
    'files.c',
    'life.c',
    'loans.c',
    'mounts.c',
    'paths.c',
    'reads.c',
    'report.c',
    'stages.c',
    'wrap/copy.c',
    'wrap/data.c',
    'wrap/descriptors.c',
    'wrap/names.c',
    'wrap/next.c',
    'wrap/process.c',
    'wrap/stdio.c',
    'writes.c',
  ),
  include_directories: top,
  # libc's headers promise that paths are never NULL, but programs pass NULL to probe the kernel.
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-ftls-model=initial-exec',
           '-fno-delete-null-pointer-checks'],
  link_args: ['-Wl,--exclude-libs,ALL,--gc-sections,-Bsymbolic-functions',
              '-Wl,-z,now,-z,nodelete',
              '-Wl,--version-script=' + meson.current_source_dir() / 'libio.map'],
  link_depends: 'libio.map',
  link_with: lwfs_wire,
  dependencies: [dependency('libsodium', static: true), dependency('dl'), threads],
  install: true,
)

install_headers('../include/libio.h')

# A program may call none of the wrappers by name, and must keep the library all the same.
import('pkgconfig').generate(
  name: 'libio',
  description: 'Sends I/O on Spillway mounts straight to the servers',
  libraries: ['-L${libdir}', '-Wl,--push-state,--no-as-needed,-lio,--pop-state'],
)
