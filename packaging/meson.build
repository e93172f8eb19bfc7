# What a site needs beside the programs. All of it goes under the prefix.
places = {'VERSION': meson.project_version(), 'PREFIX': get_option('prefix')}
foreach directory : ['bindir', 'sbindir', 'libdir']
  places += {directory.to_upper(): get_option('prefix') / get_option(directory)}
endforeach

foreach daemon, description : {
  'lwfsd': 'LWFS I/O forwarding server',
  'hadafsd': 'HADAFS burst buffer server',
  'rofsd': 'ROFS image server',
}
  configure_file(
    input: 'server.service.in',
    output: daemon + '.service',
    configuration: places + {'DAEMON': daemon, 'DESCRIPTION': description},
    install_dir: 'lib/systemd/system',
  )
endforeach

install_data(
  configure_file(input: 'modulefile.in', output: 'modulefile', configuration: places),
  rename: meson.project_version(),
  install_dir: get_option('datadir') / 'modulefiles/spillway',
)

# bash-completion looks for a file with the command's name.
completed = ['hadash', 'rofs', 'lwfsd', 'hadafsd', 'rofsd', 'mount.lwfs', 'mount.hadafs']
if mpi.found()
  completed += 'spillway-bench'
endif
completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion.bash', rename: 'spillway', install_dir: completions)
foreach command : completed
  install_symlink(command, pointing_to: 'spillway', install_dir: completions)
endforeach

manual = get_option('datadir') / 'doc/spillway'
install_data('../README.md', '../CONTRIBUTING.md', install_dir: manual)
install_subdir('../docs', exclude_files: 'man/meson.build', install_dir: manual)

subdir('monitoring')
subdir('slurm')
