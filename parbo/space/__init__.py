"""What can be tried: parameters, conditions, the space and its notations.
It may import `usercode`.
"""
