"""The choices in how a PyTorch program is exported. Those that are given identify a cell too."""

from collections.abc import Iterable, Sequence

IN_PLACE, RETURNED = "in-place", "returned"
CONSTANTS, PARAMETERS = "constants", "parameters"
TURBINE = "turbine"
# A field of a case. Results and baselines store it among the options.
BACKWARD = "--backward"

# Each option's values, and its help.
EXPORT_OPTIONS = {
    "updates": (
        (IN_PLACE, RETURNED),
        "how an updated tensor leaves the function (default: in-place, as iree-turbine exports it)",
    ),
    "weights": (
        (CONSTANTS, PARAMETERS),
        "how weights reach the compiler (default: parameters if they are over 32 MiB)",
    ),
    "decompositions": (
        ("minimal", TURBINE),
        "only the operations that IREE lacks (the default), or those that iree-turbine decomposes",
    ),
}


def choices_in(words: Iterable[str]) -> dict[str, str]:
    """Reads options as cases and results hold them, such as --weights=parameters."""
    return dict(word.removeprefix("--").split("=") for word in words if word != BACKWARD)


def of_the_program(words: Sequence[str]) -> tuple[str, ...]:
    """Returns the words that change what is computed, and not only how it is exported."""
    return (BACKWARD,) * (BACKWARD in words)


def with_choice(words: Sequence[str], name: str, value: str) -> tuple[str, ...]:
    chosen = choices_in(words) | {name: value}
    return tuple(f"--{name}={value}" for name, value in sorted(chosen.items()))
