from .core.errors import ArgumentError, CompileError, DeviceError, WorkbenchError
from .core.spec import Status, TensorSpec
from .core.version import __version__
from .gl.context import Device
from .gl.discovery import device, devices
from .gl.tensor import Tensor
from .lab.asserting import assert_ok
from .lab.benchmarking import bench
from .lab.checking import check, judge, run
from .lab.comparison import compare
from .lab.configured import Kernel, configure
from .lab.exhaustion import exhaustive
from .lab.layout import Layout
from .lab.loading import load, save
from .lab.models import check_model
from .lab.probing import probe
from .lab.result import Result, table
from .lab.samples import real_tensors
from .lab.shader import Shader
from .lab.shader_pass import ShaderPass
from .lab.shrinking import shrink
from .lab.stages import check_stages
from .lab.sweeping import sweep
from .lab.tuning import tune
from .ops.activation import Activation
from .ops.base import Operator
from .ops.binary import AbsoluteDifference, Add, Multiply, Subtract
from .ops.catalogue import operators, parse_operator
from .ops.channel_norm import BatchNormalization, ChannelNormalize
from .ops.concatenate import Concatenate
from .ops.convolution import Convolution
from .ops.custom import custom_operator
from .ops.dropout import Dropout
from .ops.fused import fuse
from .ops.kernels.options import Schedule
from .ops.l2_normalize import L2Normalize
from .ops.layer_norm import LayerNorm, RMSNorm
from .ops.lrn import LRN
from .ops.matmul import FullyConnected, Gemm, MatMul
from .ops.onnx_nodes import from_onnx
from .ops.pad import Pad
from .ops.pool import Pool
from .ops.resize import Resize
from .ops.softmax import Softmax
from .ops.transpose import Transpose
from .ops.unfused import unfused
from .views import plot
from .views.explorer import explore
from .views.magic import load_ipython_extension
from .views.reporting import report
