cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

# test_NAME.c, and what it needs beyond core.
unit_tests = {
  'config': [],
  'daemon': [],
  'hostlist': [],
  'keyfile': [],
  'log': [],
  'size': [],
}

foreach name, needs : unit_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: [cmocka, core, needs],
  )
  test(name, program, suite: 'unit', protocol: 'tap', env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach
