"""A run that a file describes: the sweep file, and programs as objectives.
It may import `api` and what lies below that.
"""
