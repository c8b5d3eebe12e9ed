# There is no validation file, so that split is held out from the training videos.
name: charades
train: charades_sta_train.txt
test: charades_sta_test.txt
