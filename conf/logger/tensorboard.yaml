# Events in the run's logs/, for: tensorboard --logdir runs
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  save_dir: ${run_dir}
  name: logs
  version: ""
  default_hp_metric: false
