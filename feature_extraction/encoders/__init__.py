"""Encoders turn clips into feature rows."""
