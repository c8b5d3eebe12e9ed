# The text tower of the video-text encoder that made the features.
kind: tower
