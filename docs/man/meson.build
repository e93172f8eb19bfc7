scdoc = find_program('scdoc', native: true, required: get_option('man'), disabler: true)

# Each is built from NAME.SECTION.scd.
pages = [
  'hadafs.3',
  'hadafs-plugins.7',
  'hadafsd.8',
  'hadash.1',
  'libio.7',
  'lwfsd.8',
  'mount.hadafs.8',
  'mount.lwfs.8',
  'rofs.1',
  'rofsd.8',
  'spillway.1',
  'spillway-bench.1',
  'spillway-job.1',
  'spillway.conf.5',
]

foreach page : pages
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
