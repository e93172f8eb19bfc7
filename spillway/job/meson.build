# What has no need of a server, and so is also tested alone.
job_plan = declare_dependency(
  link_with: static_library('job-plan', files('lines.c', 'plan.c'), dependencies: rofs_client),
  dependencies: rofs_client,
)

job_sources = orders_source + files(
  'agent.c',
  'command.c',
  'copying.c',
  'life.c',
  'links.c',
  'listing.c',
  'node.c',
  'parents.c',
  'record.c',
  'setup.c',
  'versions.c',
)
