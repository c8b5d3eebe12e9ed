"""Annotation files in, checked records and batches out."""
