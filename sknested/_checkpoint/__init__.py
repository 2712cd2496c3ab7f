"""Storing finished work, so that an interrupted search can resume."""
