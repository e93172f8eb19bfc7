install_data('alerts.yml', 'dashboard.json', 'prometheus.yml',
  install_dir: get_option('datadir') / 'spillway/monitoring',
)
