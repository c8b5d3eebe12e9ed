# A frozen encoder: text.model=NAME or FOLDER, by default all-MiniLM-L6-v2.
kind: transformers
