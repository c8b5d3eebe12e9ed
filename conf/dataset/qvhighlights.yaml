name: qvhighlights
normalize: true
train: highlight_train_release.jsonl
val: highlight_val_release.jsonl
test: highlight_test_with_gt.jsonl
