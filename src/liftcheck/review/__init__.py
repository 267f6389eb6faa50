"""Blind review: people compare two outputs without knowing which arm made which."""
