# The test split is the out-of-distribution one; `nlvl evaluate --split test_iid` scores the other.
name: activitynet_cd
train: anet_train.json
val: anet_val.json
test: anet_test_ood.json
