"""Faults between a model's file and its commands: front ends, uploads, saved files and C."""

from tests.mutation.mutant import Mutant, first

PACKAGE = "driver/tilemac/"
FRONT, C_FILES = PACKAGE + "frontends/", PACKAGE + "tools/ip/files/"
DECODING, LAYERS = "tests/frontends/lm/test_decoding.py", "tests/frontends/onnx/test_layers.py"
TRANSFORMERS = "tests/frontends/onnx/test_transformers.py"
REMOTE, ON_RTL = "tests/runtime/test_remote.py", "tests/tools/ip/test_on_rtl.py"

MUTANTS = [
    Mutant(
        "TFLite: a scale rounds once, where the kernels round twice",
        FRONT + "tflite/scaling.py",
        "output_early=EARLY",
        "output_early=0",
        ("tests/frontends/tflite/test_operators.py",),
    ),
    Mutant(
        "ONNX: a tie at a ratio such as 1/6 is left to the multiplier's error",
        FRONT + "onnx/quantised.py",
        "return (256 * q // p).bit_length() + 1",
        "return 0",
        first(LAYERS, "ties_round_to_even_at_any_ratio_of_scales"),
    ),
    Mutant(
        "ONNX: a dynamic convolution's scales go by filter, where the file has them by width",
        FRONT + "onnx/dynamic.py",
        'product.type == "ConvInteger" and size(b_scale) != 1',
        "False",
        first(TRANSFORMERS, "a_vector_of_scales_after_a_convolution_goes_along_its_width"),
    ),
    Mutant(
        "NumPy: a sum of integers is taken to be no larger than its terms",
        FRONT + "numpy/integers.py",
        "Range(min(terms.low, 0) * count, max(terms.high, 0) * count)",
        "Range(min(terms.low, 0), max(terms.high, 0))",
        first("tests/frontends/numpy/test_functions.py", "wide_integers_are_exact_or_refused"),
    ),
    Mutant(
        "language model: a token sees the last row of its prompt's padding",
        FRONT + "lm/decoder.py",
        "keys >= self._padding[..., None]",
        "keys >= self._padding[..., None] - 1",
        first(DECODING, "logits_are_near_those_of_float32"),
    ),
    Mutant(
        "language model: at the edge of a length, a token does not see itself",
        FRONT + "lm/decoder.py",
        "bucket(int(rows[-1]) + 1)",
        "bucket(int(rows[-1]))",
        first(DECODING, "a_growing_context_is_compiled_only_as_it_passes_a_length"),
    ),
    Mutant(
        "upload: a page passes if any one of its sums is right",
        PACKAGE + "runtime/graph/upload.py",
        "(found == expected).all(1)",
        "(found == expected).any(1)",
        (REMOTE,),
    ),
    Mutant(
        "upload: the bytes after the last whole page are trusted",
        PACKAGE + "runtime/graph/upload.py",
        "    buffer.write(values[start:], start)\n",
        "    intact or buffer.write(values)\n",
        (REMOTE,),
    ),
    Mutant(
        "saved programs: a file's commands may write to its inputs",
        PACKAGE + "saved/checks.py",
        "not in (Role.INPUT, Role.CONSTANTS)",
        "is not Role.CONSTANTS",
        first("tests/saved/test_files.py", "saved_commands_must_keep_to_their_buffers"),
    ),
    Mutant(
        "a model as C: the two copies of its state do not take turns",
        C_FILES + "tilemac_model.c",
        "turn == 1 ? 2 : 1",
        "1",
        first(ON_RTL, "state_survives_every_failure_until_a_reset"),
    ),
    Mutant(
        "a model as C: its outputs are read through a stale cache",
        C_FILES + "tilemac_model.c",
        "tm_invalidate(device, place, tensor->bytes);",
        "",
        first(ON_RTL, "softmax_and_int64_indices_in_several_submissions"),
    ),
]
