# The files under dataset.root whose names end in train, val and test. Missing splits are carved from train.
name: custom
