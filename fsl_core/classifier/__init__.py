"""A method as a scikit-learn estimator, and as a saved model."""
