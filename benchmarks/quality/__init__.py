"""Quality of the models and analyses, against other methods."""
