# GloVe if text.glove is set, a transformers encoder if text.model is, and otherwise the model's default.
kind: auto
