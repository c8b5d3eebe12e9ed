# Frozen GloVe vectors, with characters. Needs text.glove=FILE.
kind: glove
