"""The user's own code: which modules are theirs, its digest, and a study's copy of it.
It imports no other folder.
"""
