"""Moments, factor models and robust limits. Nothing here knows of files or faults."""
