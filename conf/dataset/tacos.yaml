name: tacos
train: train.json
val: val.json
test: test.json
