"""Prediction of cohort and status: the classifiers, and their features and checks."""
