"""Hydra configuration, installed as `nlvl.conf`."""
