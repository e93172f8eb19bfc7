slurm_dir = get_option('datadir') / 'spillway/slurm'
slurm_paths = {
  'BINDIR': get_option('prefix') / get_option('bindir'),
  'SLURMDIR': get_option('prefix') / slurm_dir,
}

foreach name : ['burst_buffer.lua', 'job_submit.lua', 'prolog', 'epilog', 'sweep']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: slurm_paths,
    install_dir: slurm_dir,
    install_mode: name.endswith('.lua') ? 'rw-r--r--' : 'rwxr-xr-x',
  )
endforeach
install_data('burst_buffer.conf', install_dir: slurm_dir)
