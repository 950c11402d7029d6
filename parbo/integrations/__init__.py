"""Front ends in the style of other libraries: scikit-learn, Optuna, Ray Tune and `Optimizer`.
It may import `api` and what lies below that.
"""
