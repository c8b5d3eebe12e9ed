# Word vectors learned from the training queries, with characters. No download.
kind: words
