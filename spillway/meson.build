# The command finds the other programs by where these directories lie from its own.
layout = []
foreach directory : ['bindir', 'sbindir', 'libdir']
  layout += '-D@0@="@1@/"'.format(directory.to_upper(), get_option('prefix') / get_option(directory))
endforeach

# What has no need of a server, and so is also tested alone.
spillway_findings = declare_dependency(
  link_with: static_library('spillway-findings',
    files('watch/advice.c', 'watch/findings.c', 'watch/words.c'),
    dependencies: lwfs_record,
  ),
  dependencies: lwfs_record,
)

subdir('job')

spillway = executable('spillway',
  files(
    'arguments.c',
    'ask.c',
    'cluster.c',
    'configure.c',
    'daemons.c',
    'down.c',
    'drain.c',
    'edit.c',
    'history.c',
    'launch.c',
    'locate.c',
    'main.c',
    'node_config.c',
    'parts.c',
    'ports.c',
    'preload.c',
    'revive.c',
    'roster.c',
    'run.c',
    'sharing/assign.c',
    'sharing/choice.c',
    'sharing/decree.c',
    'sharing/qos.c',
    'spread.c',
    'status.c',
    'survey.c',
    'up.c',
    'watch/plot.c',
    'watch/report.c',
    'watch/report_html.c',
    'watch/report_json.c',
    'watch/report_text.c',
    'watch/screen.c',
    'watch/top.c',
    'watch/view.c',
    'welcome.c',
  ),
  bridge_source,
  job_sources,
  c_args: [layout, '-DPLUGINS_BUILT=@0@'.format(hdf5.found().to_int() + netcdf.found().to_int())],
  dependencies: [core, jansson, job_plan, lwfs_client, rofs_client, spillway_findings,
                 dependency('ncursesw')],
  install: true,
)
