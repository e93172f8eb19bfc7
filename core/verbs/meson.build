# Only the headers are needed to build: the libraries are loaded when a link wants them.
ibverbs = dependency('libibverbs', version: '>= 1.9', required: get_option('rdma'))
rdmacm = dependency('librdmacm', required: get_option('rdma'))
has_verbs = ibverbs.found() and rdmacm.found()

verbs_sources = files('explain.c', 'message.c')
verbs_headers = []
if has_verbs
  verbs_sources += files(
    'adapter.c',
    'budget.c',
    'client.c',
    'fetch.c',
    'framing.c',
    'hub.c',
    'hush.c',
    'library.c',
    'listener.c',
    'pair.c',
    'pool.c',
    'rooms.c',
    'route.c',
    'served.c',
  )
  verbs_headers = [ibverbs.partial_dependency(compile_args: true),
                   rdmacm.partial_dependency(compile_args: true), dependency('dl')]
else
  verbs_sources += files('absent.c')
endif
