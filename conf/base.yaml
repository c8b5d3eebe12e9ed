# What every config starts from, a run's saved one included.
defaults:
  - schema
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: runs/${now:%Y%m%d-%H%M%S-%f}

# Hydra writes nothing of its own beside a run. A sweep's runs are numbered folders under run_dir.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${run_dir}
    subdir: ${hydra.job.num}
