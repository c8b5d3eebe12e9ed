# Arguments of Lightning's Trainer. Add any other with +trainer.NAME=VALUE.
max_epochs: null  # the model's own number
max_steps: -1
max_time: null
check_val_every_n_epoch: null  # about ten times a run
accelerator: auto
devices: 1
precision: 32-true
deterministic: null
gradient_clip_val: 1.0
accumulate_grad_batches: 1
limit_train_batches: null
limit_val_batches: null
num_sanity_val_steps: 0
enable_progress_bar: true
enable_model_summary: false
