early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/score  # the metric that chooses the weights: mIoU for a span model
  mode: max
  patience: 3  # validations, of which there are about ten a run unless trainer.check_val_every_n_epoch is set
  min_delta: 0.0
  check_on_train_epoch_end: false
