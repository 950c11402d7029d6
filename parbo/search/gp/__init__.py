"""The Gaussian process and the scores built on it: arrays in, arrays out.
It may import `space`, and knows nothing of trials.
"""
