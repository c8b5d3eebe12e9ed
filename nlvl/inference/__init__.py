"""Predicting with a model: the model folder, the `Localizer`, the `Chapterer`, and searching many videos."""
