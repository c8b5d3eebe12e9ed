# The test split is the out-of-distribution one; `nlvl evaluate --split test_iid` scores the other.
name: charades_cd
train: charades_train.json
val: charades_val.json
test: charades_test_ood.json
