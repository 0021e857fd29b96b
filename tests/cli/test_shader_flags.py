"""A shader as it ships, described by flags or in a sweep file."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from own_shaders import FRAGMENT_RELU, RELU, TEXTURE_RELU, X, edited

import workbench as wb
from workbench.cli import main

VULKAN = """#version 450
layout(constant_id = 3) const float floor_at = 1.0;
layout(binding = 0) buffer Blob { float data[]; };
layout(push_constant) uniform Parameters { uint n; } p;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < p.n) data[i] = max(data[i], floor_at);
}
"""
PYTHON = """
import workbench as wb
from pathlib import Path
def texels(x):
    return x[..., None]
mine = wb.Shader(Path(__file__).parent / "relu.frag", layout=texels)
"""
TEXTURE = (
    "check relu --shape 1x6x3x5 --shader app/relu.glsl --include app/common --prelude 'const float ZERO = 0.0;' "
    "--groups 'ceil(extent[0] / 4), ceil(extent[1] / 4), extent[2]' --uniform size=extent --define FORMAT=rgba16f"
)


@pytest.fixture
def command(capsys, own_folders):
    Path("app/common").mkdir(parents=True)
    Path("app/common/act.h").write_text("#define ACT(v) max(v, ZERO)")
    edits = (
        "#version 310 es",
        '#include "act.h"',
        "max(texelFetch(source, at, 0), 0.0)",
        "ACT(texelFetch(source, at, 0))",
    )
    Path("app/relu.glsl").write_text(edited(TEXTURE_RELU, *edits))
    Path("app/relu.frag").write_text(FRAGMENT_RELU)
    Path("app/relu.comp").write_text(RELU)
    Path("app/vulkan.comp").write_text(VULKAN)
    Path("app/host.py").write_text(PYTHON)
    np.save("pixels.npy", np.arange(16, dtype="float32").reshape(2, 2, 4) / 255)

    def call(line):
        return main(shlex.split(line)), "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    "line",
    [
        f"{TEXTURE} --layout nc4hw4 --binding x=source --binding out=0",
        f"{TEXTURE} --layout x=nc4hw4 --layout out=nc4hw4 --no-hazards",
        "check relu --shape 3x5 --shader app/relu.frag --layout app/host.py:texels",
        "check relu pixels.npy --shader app/relu.frag --stage fragment --format x=rgba8 --filter x=nearest",
        "check relu --shape 3x5 --shader app/host.py:mine",
        "check relu --shape 3x5 --shader app/vulkan.comp --prelude 'layout(local_size_x = 16) in;' --groups 1 "
        "--uniform p.n=size --specialization 3=0 --binding x=0 --binding out=0",
    ],
)
def test_flags_describe_a_shader(command, line):
    code, said = command(line)
    assert (code, said.split(":")[0]) == (0, "accurate"), said


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--shader app/host.py", "as in app/host.py:shader"),
        ("--shader app/host.py:min", "Did you mean 'mine'"),
        ("--shader app/host.py:texels", "must be a wb.Shader"),
        ("--shader app/none.py:mine", "FileNotFoundError"),
        ("--shader app/host.py:mine --groups 1", "so set groups there"),
        ("--shader app/relu.frag --include nowhere", "not a folder"),
        ("--shader app/relu.frag --layout rows4 --layout flat4", "name=value"),
        ("--shader app/relu.frag --filter cubic", "filter"),
    ],
)
def test_bad_flags_are_named(command, flags, named):
    code, said = command(f"check relu --shape 3x5 {flags}")
    assert (code, named in said) == (2, True), said


def test_a_sweep_file_describes_them_too(command):
    Path("app/sweep.toml").write_text("""
        ops = "relu"
        shapes = ["3x5"]
        inputs = "normal"
        dtypes = "f32"
        store = "run"
        [[shaders]]
        file = "relu.frag"
        layout = "host.py:texels"
        [[shaders]]
        file = "host.py:mine"
        name = "from python"
        [[shaders]]
        file = "relu.glsl"
        include = ["common"]
        prelude = "const float ZERO = 0.0;"
        defines = { FORMAT = "rgba32f" }
        groups = "1, 1, extent[2]"
        uniforms = { size = "extent" }
        layout = "phwc4"
        [[shaders]]
        file = "vulkan.comp"
        prelude = "layout(local_size_x = 16) in;"
        groups = 1
        uniforms.p.n = "size"
        specialization = { floor_at = 0 }
        bindings = { x = 0, out = 0 }
    """)
    code, said = command("sweep app/sweep.toml")
    assert code == 0, said
    assert wb.load("app/run").shader.tolist() == ["relu.frag", "from python", "relu.glsl", "vulkan.comp"]


def test_raw_files_are_judged_in_a_layout_that_suits_the_operator(command):
    Path("app/columns.py").write_text("import numpy as np\ncolumns = np.transpose")
    X.T.tofile("x.bin")
    wb.Softmax().reference(X).astype("float32").T.tofile("y.bin")
    raw = "x.bin --output y.bin --dtype f32"
    assert command(f"judge softmax {raw} --shape 3x5 --layout app/columns.py:columns")[0] == 0
    assert "channels_last=True" in command(f"judge max_pool {raw} --shape 1x3x5x5 --layout phwc4")[1]


def test_a_sweep_takes_the_same_flags(command):
    flags = "--shader app/relu.comp --groups 1 --uniform n=size"
    assert main(shlex.split(f"sweep --ops relu --shapes 3x5 --inputs normal --store kept {flags}")) == 0
    assert list(wb.load("kept").shader) == ["relu.comp"]
