"""Kubeflow components. Each names its inputs and outputs and calls the library.

Kubeflow ships a component's function as source text, so its imports are inside the function. The function names are
released: they are the task names, and the keys of `memory:` in a cluster's settings.
"""

from functools import partial

from kfp import dsl

from oncolatent import __version__

IMAGE = f"oncolatent:{__version__}"

# The image contains the package and kfp, which every task would otherwise install again with pip.
# Kubeflow cannot preview any of these artifacts, and would warn about each one.
component = partial(dsl.component, base_image=IMAGE, install_kfp_package=False, artifact_previews=False)
