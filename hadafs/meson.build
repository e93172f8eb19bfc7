subdir('server')
