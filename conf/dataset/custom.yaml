# The files under dataset.root whose names end in train, val and test. Missing splits are held out from train.
name: custom
