"""The generative models. Networks and training loops need only torch and NumPy; inference does not import torch."""
