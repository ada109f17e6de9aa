"""The suite's speed and memory targets."""

from benchmarks.suite.inputs import GENE_COUNT, SAMPLE_COUNT

ROUTES = ("embed", "classify", "interpolate")
_MIN_SPEEDUPS = (
    ("train ufdn", "plain PyTorch, 50,000 steps", 500),
    ("a paper step", "plain PyTorch", 2.5),
    ("train vae", "scVI", 5),
    ("train vae", "Dhaka", 10),
)
_MAX_SECONDS = {
    ("the pipeline, without training", "pipeline"): 60,
    ("--help", "CLI"): 0.3,
    ("classify one sample", "CLI"): 3,
}
# These hold an input and an output matrix. A reader also returns a matrix, but its input is on disk.
_FEATURES_WITH_MATRIX_OUTPUT = ("interpolate",)
_PRODUCT_INTERFACES = ("Python", "CLI", "pipeline", "HTTP")


def check_targets(results):
    """Yield (description, value, target, is_met). `results` is keyed by size, feature and interface."""
    size_one_results = {
        (feature, interface): measurement for (size, feature, interface), measurement in results.items() if size == 1
    }
    for feature, baseline, min_speedup in _MIN_SPEEDUPS:
        if (product_result := size_one_results.get((feature, "Python"))) and (
            baseline_result := size_one_results.get((feature, baseline))
        ):
            ratio = baseline_result["seconds"] / product_result["seconds"]
            yield f"{feature}: speedup over {baseline}", ratio, f"at least {min_speedup}", ratio >= min_speedup
            if "quality" in baseline_result:
                ari_difference = product_result["quality"] - baseline_result["quality"]
                yield f"{feature}: ARI over that of {baseline}", ari_difference, "over 0", ari_difference > 0
    for route in ROUTES:
        if (route, "bare") in size_one_results:
            ratio = size_one_results[route, "Python"]["seconds"] / size_one_results[route, "bare"]["seconds"]
            yield f"{route}: ratio to the bare time", ratio, "at most 1.5", ratio <= 1.5
    for key, limit in _MAX_SECONDS.items():
        if key in size_one_results:
            yield (
                f"{key[0]}: seconds",
                size_one_results[key]["seconds"],
                f"at most {limit}",
                size_one_results[key]["seconds"] <= limit,
            )

    matrix_bytes = 10 * SAMPLE_COUNT * GENE_COUNT * 4
    for (size, feature, interface), measurement in results.items():
        if size == 10 and interface in _PRODUCT_INTERFACES:
            if (feature, interface) in size_one_results:
                growth = measurement["seconds"] / size_one_results[feature, interface]["seconds"]
                yield f"{feature}, {interface}: time ratio at size 10", growth, "at most 12", growth <= 12
            if "bytes" in measurement:
                limit = 2 + 1.5e9 / matrix_bytes * (feature in _FEATURES_WITH_MATRIX_OUTPUT)
                memory_ratio = measurement["bytes"] / matrix_bytes
                yield (
                    f"{feature}, {interface}: peak memory over the bulk matrix's size",
                    memory_ratio,
                    f"at most {limit:.2f}",
                    memory_ratio <= limit,
                )
