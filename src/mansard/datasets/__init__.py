"""Labelled data: one Dataset type, and a reader for each layout."""
