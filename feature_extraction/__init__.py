"""Video decoding, feature encoders, and the reading and storing of clip features."""
