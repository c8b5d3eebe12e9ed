# Everything that is logged, steps included, in logs/csv/version_N/metrics.csv. A resumed run starts the next version.
csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  save_dir: ${run_dir}
  name: logs/csv
