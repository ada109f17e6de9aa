"""Analysis of the transition from one cohort to another."""
