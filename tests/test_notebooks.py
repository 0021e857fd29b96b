"""Every notebook runs, and its cells show what its text says."""

import itertools
import os
import re
import sys
import tomllib
from importlib import metadata

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import workbench as wb
from workbench.core.assets import asset_folder

NOTEBOOKS = sorted(asset_folder("notebooks").glob("*.ipynb"))

HIDE_MODULES = """
from importlib.machinery import PathFinder
PathFinder.find_spec = lambda name, *more, find=PathFinder.find_spec: None if name in {} else find(name, *more)
"""

# What the notebook before has left in the kernel.
FORGET = """
%reset -f
%cd -q {}
get_ipython().extension_manager.loaded.discard("workbench")
for _magics in get_ipython().magics_manager.magics.values():
    _magics.pop("shader", None)
"""

# Run after a notebook's last cell. Its text describes llvmpipe, so other devices are not held to it.
CLAIMS = {
    "01-start": """
assert softmax.max_ulp <= 0.5 and norm.verdict == "wrong"
assert not norm.output[0].any() and norm.elements.ulps[1:].max() < 10
assert softmax.snr_db > 40 and set(table.query("verdict == 'wrong'").op) == {"l2_normalize"}
""",
    "02-softmax-stages": """
half = stage_errors["half"]
assert half["max"] == 0 and half["tmp"] <= 1 and half["norm"] <= 1 < half["sum"]
assert round(half["whole"]) != round(result.max_ulp)
assert (sums["in F16"] < sums["in float64"]).all()
worst = table.pivot_table("max_ulp", "row_length", "math", aggfunc="max")
assert worst["half"].is_monotonic_increasing and worst["mixed"].max() < 8
wrong = table.query("verdict == 'wrong'")
assert wrong[["math", "input", "row_length"]].values.tolist() == [["half", "constant", 65536]]
""",
    "03-activations": """
assert (table.query("math == 'careful'").verdict == "accurate").all()
for name in ("logistic", "soft_relu", "gelu_tanh"):
    assert found[name, "half"].verdict == "permitted" and found[name, "half"].max_ulp > 200
assert worst.ulps.iloc[0] == found["gelu_tanh", "half"].max_ulp and (errors.ulps > worst.ulps.min()).sum() < 3
assert worst.output.iloc[0] == 0 and 5e-5 < -worst.reference.iloc[0] < 2e-4 and real.snr_db > 60
""",
    "04-l2-normalize-overflow": """
assert results["mixed"].verdict == "wrong" and results["mixed"].vanished == 768
assert np.isfinite(results["mixed"].output).all() and (table.query("math == 'careful'").verdict == "accurate").all()
wrong = table.query("verdict == 'wrong' and row_length == 8192")
assert set(zip(wrong.input, wrong.math)) == {("constant", "half"), ("tiny", "half"), ("tiny", "mixed")}
""",
    "05-dropout-statistics": """
assert np.array_equal(mask, op.reference(x)[1]) and abs(y.mean() - 1) < 0.01
assert [result.verdict for result in judged.values()] == ["accurate", "wrong", "wrong", "wrong"]
""",
    "06-f16-against-f32": """
snr_db = cost.droplevel("op").cost_snr_db
assert (real.verdict == "accurate").all() and round(snr_db["logits"]) == 48
assert snr_db.drop("logits").between(68, 75).all() and cost.error_vs_f32.max() > 0.5
assert shift.cost_snr_db["shifted"] > shift.cost_snr_db["as they are"] + 20
assert shift.error_vs_f32["as they are"] > 10 * shift.error_vs_f32["shifted"]
assert abs(shift.vanished["shifted"] / shift.vanished["as they are"] - 1) < 0.05
""",
    "07-your-own-shader": """
normal = before.query("input == 'normal'")
assert ((normal.verdict == "wrong") == (normal.row_length % 4 > 0)).all()
assert (before.query("input == 'offset'").verdict == "wrong").all()
assert small.inputs[0].size == 1 and small.inputs[0] < 0 and str(small.output.item()) == "nan"
assert (after.verdict == "accurate").all() and real.ok and real.inputs[0].max() < -50
""",
    "08-fusion-and-tuning": """
fused, apart = table.query("dtype == 'float16'").itertuples()
assert (table.verdict == "accurate").all() and fused.max_ulp < apart.max_ulp
assert (fused.dispatches, apart.dispatches) == (1, 3) and tuned.winner.sum() == 1 and "" in set(tuned.schedule)
for start, stage in ("vec4 read_input", "gelu("), ("vec4 after_stages", "dropout("):
    assert stage in source.partition(start)[2].partition("\\n}")[0]
""",
    "09-compare-runs": """
assert again.equals(before) and wb.load("results/logistic/before").equals(before)
assert changes.regression[0] and changes.regression.is_monotonic_decreasing and "overflows" in changes.reason_after[0]
""",
    "10-check-a-model": """
assert "all NaN" in run.reason and choice.keep == mended.keep == ["norm", "mask"] and mended.ok
assert "a square overflows" in choice.reasons["norm"]
""",
    "11-a-texture-kernel": """
assert wb.check(op, shape=(1, 6, 12, 20), input="constant", shader=first).ok and result.verdict == "wrong"
assert error[1:-1, 1:-1].max() < 1e-6 < min(error[[0, -1]].min(), error[:, [0, -1]].min())
assert small.inputs[0].size == 2 and (table.verdict == "accurate").all() and table.dtype.nunique() == 2
""",
}

# The two notebooks that take a shader from verdict to fix invite the reader to make the fix early.
MASKED = "return mix(vec4(-65504.0), vec4(low, high), lessThan(4 * i + ivec4(0, 1, 2, 3), ivec4(cols)));"
FIXES = {
    "07-your-own-shader": {"vec4 peaks = vec4(0.0)": "vec4 peaks = vec4(-65504.0)", "return vec4(low, high);": MASKED},
    "11-a-texture-kernel": {"sum += texture": "if (cell != clamp(cell, ivec3(0), size - 1)) continue; sum += texture"},
}


def not_in_lab():
    """The modules that are installed here, and that the environment of `make lab` lacks."""
    root = asset_folder("notebooks").parent
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = re.search(r"^\.venv/\.run:.*?'\.\[(.*?)\]'", (root / "Makefile").read_text(), re.M | re.S)[1]
    optional = (project["optional-dependencies"][extra] for extra in extras.split(","))
    wanted, installed = [Requirement(text) for texts in (project["dependencies"], *optional) for text in texts], set()
    while wanted:
        if (name := canonicalize_name((requirement := wanted.pop()).name)) not in installed:
            installed.add(name)
            for each in map(Requirement, metadata.requires(name) or []):
                if not each.marker or any(
                    each.marker.evaluate({"extra": extra}) for extra in {"", *requirement.extras}
                ):
                    wanted.append(each)
    missing = [
        module
        for module, packages in metadata.packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, packages))
        and module not in ("workbench", *sys.stdlib_module_names)
    ]
    assert "pytest" in missing
    return missing


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all the notebooks, since its imports take longer than most of them."""
    environment = os.environ | {"WORKBENCH_CACHE": str(tmp_path_factory.mktemp("cache"))}
    del environment["MPLBACKEND"]  # the kernel then draws inline, as it does for a reader
    manager = AsyncKernelManager()
    run_sync(manager.start_kernel)(env=environment)
    execute(manager, [HIDE_MODULES.format(not_in_lab())])
    yield manager
    run_sync(manager.shutdown_kernel)()


def execute(kernel, sources):
    """The executed cells."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client = NotebookClient(notebook, km=kernel, timeout=300)
    try:
        return client.execute().cells
    finally:
        client.kc.stop_channels()


def code_of(name):
    cells = nbformat.read(asset_folder("notebooks") / f"{name}.ipynb", as_version=4).cells
    assert not any(cell.get("outputs") for cell in cells), "notebooks are committed without outputs"
    return [cell.source for cell in cells if cell.cell_type == "code"]


def test_each_notebook_has_claims_and_leads_to_the_next():
    assert list(CLAIMS) == [path.stem for path in NOTEBOOKS]
    for path, following in itertools.pairwise(NOTEBOOKS):
        assert f"({following.name})" in nbformat.read(path, as_version=4).cells[-1].source, path.name


@pytest.mark.parametrize("name", CLAIMS)
def test_notebook_runs_and_shows_what_it_says(name, kernel, tmp_path):
    claims = CLAIMS[name] if "llvmpipe" in wb.device().name else ""
    cells = execute(kernel, [FORGET.format(tmp_path), *code_of(name), claims])

    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for cell in cells:
        kinds = {kind: data for output in cell.outputs for kind, data in output.get("data", {}).items()}
        # A saved notebook cannot show a widget, so a progress bar must not be one.
        assert ("application/vnd.jupyter.widget-view+json" in kinds) == ("wb.explore(" in cell.source)
        if cell.source.startswith("wb.report("):
            assert "<a href=" in kinds["text/html"]
        if cell.source.endswith("wb.device()"):
            assert "Work group" in kinds["text/html"], "a plain import shows cards"


@pytest.mark.parametrize("name", FIXES)
def test_the_lesson_goes_on_after_the_fix_and_after_a_cell_is_run_again(name, kernel, tmp_path):
    cells = code_of(name)
    for old, new in FIXES[name].items():
        assert old in cells[1]
        cells = [cell.replace(old, new) for cell in cells]
    execute(kernel, [FORGET.format(tmp_path), *cells[:2], cells[0], *cells[2:], "assert small.ok"])
