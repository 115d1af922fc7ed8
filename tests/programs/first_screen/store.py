"""A module of keepers.py, with a global of its own."""

rows = []  # defines module


def put(row):
    rows.append(row)  # adds module
