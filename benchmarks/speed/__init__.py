"""Speed of training and downloading, against reference implementations."""
