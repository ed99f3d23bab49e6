"""Every standard operator: onnx's node suite, and a sweep against onnxruntime."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import tilemac as tm
from tilemac import onnx_backend
from tilemac.frontends.onnx import fallbacks
from tilemac.frontends.onnx.ops import Op

from . import sweep
from .graphs import expected

pytestmark = pytest.mark.filterwarnings("ignore:the host, and not the device")

#: The cases that cannot pass, besides those whose inputs or outputs are not tensors.
FAILING = re.compile(
    # Its expected values are random.
    "bernoulli"
    # They ask more precision than the operators that they are expanded to can give.
    "|logsoftmax_small_log_probability_float(32|64).*expanded(_ver18)?$"
    "|attention_24_qk.*softmax_precision_expanded"
    # It disagrees with onnxruntime about which taps count in the last place of `ceil_mode`.
    "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)


def test_onnxs_node_suite(device):
    passed, failed = 0, []
    for case in sweep.onnx_cases():
        ports = *case.model.graph.input, *case.model.graph.output
        if FAILING.search(case.name) or not all(it.type.HasField("tensor_type") for it in ports):
            continue
        try:
            prepared = onnx_backend.prepare(case.model, device)
            for inputs, outputs in case.data_sets:
                for ours, theirs in zip(prepared.run(list(inputs)), outputs, strict=True):
                    assert_close(ours, sweep.as_array(theirs), case.rtol, case.atol)
            passed += 1
        except (AssertionError, ValueError, tm.TilemacError) as error:
            failed.append(f"{case.name}: {error}")
    assert not failed
    assert passed >= 2168


def assert_close(ours, theirs, rtol=0.0, atol=None):
    """Floats may differ by 1e-4 of the largest, unless tolerances are given."""
    assert ours.shape == theirs.shape
    if theirs.dtype.kind in "OU":
        assert ours.tolist() == theirs.tolist()
        return
    assert ours.dtype == theirs.dtype
    if theirs.dtype.kind in "biu":
        np.testing.assert_array_equal(ours, theirs)
        return
    if atol is None:
        share = 4e-3 if theirs.dtype == np.float16 else 1e-4
        atol = share * np.abs(theirs[np.isfinite(theirs)]).max(initial=0.01)
    rtol = max(rtol, 2**-6) if theirs.dtype == ml_dtypes.bfloat16 else rtol
    np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), rtol, atol)


def onnxruntime_is_no_oracle(op):
    """Random results, and the listed nodes that it gets wrong. test_host.py has their values."""
    return (
        op.type == "Bernoulli"
        or (op.type == "Dropout" and op.input(2))
        or (op.type.endswith("Pool") and "SAME" in op.get("auto_pad", "") and op.get("dilations"))
        or (op.type.startswith("Scatter") and op.get("reduction") == "mean")
        or (op.type == "Attention" and op.get("is_causal") and any(op.outputs[3:]))
        or op.type in fallbacks.INTEGER_PRODUCTS
    )


@pytest.fixture(scope="module")
def swept():
    """Each valid model of the sweep, with its node, its feeds and onnxruntime's results."""
    cases = []
    for model, feeds in sweep.all_cases(seed=0, each=4):
        op = Op(model.graph.node[0])
        try:
            onnx.checker.check_node(op.proto, checker_context(model))
            theirs = expected(model, feeds)
        except Exception:
            continue
        # onnxruntime's leaves out the epsilon, and so gives NaN for a constant.
        is_nan = op.type == "MeanVarianceNormalization" and np.isnan(*theirs.values()).any()
        if not is_nan and not onnxruntime_is_no_oracle(op):
            cases.append((model, op, feeds, theirs))
    assert len(cases) > 2000 and len({op.type for _, op, *_ in cases}) > 170
    return cases


def checker_context(model):
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 10, {"": model.opset_import[0].version}
    return context


def assert_all_close(ours, theirs, model, **tolerances):
    try:
        for name, y in theirs.items():
            assert_close(ours[name], y, **tolerances)
    except AssertionError as error:
        error.add_note(onnx.printer.to_text(model))
        raise


def test_every_case_of_the_sweep_agrees(swept, device, tmp_path):
    for model, _, feeds, theirs in swept:
        onnx.save(model, tmp_path / "case.onnx")
        ours = tm.load_model(tmp_path / "case.onnx", device=device).run(feeds)
        assert_all_close(ours, theirs, model)


def test_the_reference_is_right_wherever_it_may_stand_in(swept):
    """On the types that onnxruntime has. Operators that it lacks wholly have onnx's own cases."""
    compared = set()
    for model, op, feeds, theirs in swept:
        opset = model.opset_import[0].version
        is_ordered = op.type != "TopK" or op.get("sorted", 1)
        if op.type in fallbacks.NO_KERNEL and op.type != "QuantizeLinear" and is_ordered:
            opset = max(opset, 21) if op.type == "DequantizeLinear" else opset
            with np.errstate(all="ignore"):
                assert_all_close(fallbacks.reference(op, {"": opset})(feeds), theirs, model)
            compared.add(op.type)
    with_cases = {case.model.graph.node[0].op_type for case in sweep.onnx_cases()}
    assert fallbacks.NO_KERNEL - compared <= with_cases
    assert len(compared) >= 75


@pytest.mark.filterwarnings("ignore:onnxruntime has no float64 kernel")
@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
def test_other_floats_agree_with_float32(dtype, swept, device):
    """onnxruntime lacks many of these kernels."""
    name = f"tensor({'double' if dtype is np.float64 else np.dtype(dtype).name})"
    done = set()
    for model, op, feeds, _ in swept:
        opset = model.opset_import[0].version
        formal = onnx.defs.get_schema(op.type, opset).inputs
        alike = {
            value
            for n, value in enumerate(op.inputs)
            if value and formal[min(n, len(formal) - 1)].type_str == formal[0].type_str
        }
        is_float32 = all(feeds[value].dtype == np.float32 for value in alike)
        if op.type in done or op.type == "BitCast" or name not in formal[0].types or not is_float32:
            continue
        done.add(op.type)
        ours = {value: x.astype(dtype) if value in alike else x for value, x in feeds.items()}
        theirs = expected(model, feeds | {it: ours[it].astype(np.float32) for it in alike})
        results = onnx_backend.prepare(sweep.model_of(op.proto, opset, ours), device).network.run(
            ours
        )
        share = max(1e-4, 8 * float(ml_dtypes.finfo(dtype).eps))
        for value, y in theirs.items():
            atol = share * np.abs(y[np.isfinite(y)]).max(initial=0.01)
            with np.errstate(over="ignore"):
                y = y.astype(results[value].dtype)
            assert_all_close(results, {value: y}, model, atol=atol)
    assert len(done) > 100


def test_the_docs_list_every_operator_that_may_use_the_reference():
    text = (Path(__file__).parents[3] / "docs/onnx.md").read_text()
    section = text.partition("### Exceptions")[2].partition("\n## ")[0]
    assert set(re.findall(r"\w+", section)) >= fallbacks.NO_KERNEL | fallbacks.WIDENED
