# Weights & Biases; needs `pip install wandb`. It is sent the metrics and the settings, paths included.
wandb:
  _target_: pytorch_lightning.loggers.WandbLogger
  save_dir: ${run_dir}
  offline: false
  project: nlvl
  entity: null
  name: null
  group: null
  tags: []
