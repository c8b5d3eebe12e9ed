# What a job of `nlvl extract --jobs N` is told. Paths never pass through Hydra.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

shard: 1

hydra:
  output_subdir: null
  sweep:
    dir: ${oc.env:NLVL_JOBS_DIR}
    subdir: ${hydra.job.num}
