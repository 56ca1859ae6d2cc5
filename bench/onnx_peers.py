"""The peers that run any ONNX model, each on one thread and in float32."""

from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime
import openvino
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]
# Returns a call that runs the model from the inputs to the outputs, which are bound once.
Binder = Callable[[onnx.ModelProto, Arrays, Arrays], Callable[[], object]]

onnxruntime.disable_telemetry_events()


def make_model(nodes: list, inputs: Arrays, outputs: Arrays, constants: Arrays) -> onnx.ModelProto:
    def ports(arrays: Arrays) -> list:
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
            for name, array in arrays.items()
        ]

    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "workload", ports(inputs), ports(outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def bind_onnxruntime(model: onnx.ModelProto, inputs: Arrays, outputs: Arrays) -> Callable[[], None]:
    session = session_of(model)
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)

    def run(_keep_alive: tuple = (inputs, outputs)) -> None:
        session.run_with_iobinding(binding)

    return run


def bind_openvino(model: onnx.ModelProto, inputs: Arrays, outputs: Arrays) -> Callable[[], object]:
    core = openvino.Core()
    # Left to itself, it would compute in bfloat16 where the core has that.
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    request = compiled.create_infer_request()
    for name, array in (inputs | outputs).items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    # The class in Python would first look for inputs to convert.
    infer = super(openvino.InferRequest, request).infer

    def run(_keep_alive: tuple = (inputs, outputs)) -> object:
        return infer({}, share_outputs=True, decode_strings=False)

    return run


def bind_nothing(bind: Binder) -> Callable[[], object]:
    """The same way into the library, for next to no work."""
    x, y = {"x": np.zeros(1, np.float32)}, {"y": np.zeros(1, np.float32)}
    return bind(make_model([helper.make_node("Identity", ["x"], ["y"])], x, y, {}), x, y)


BINDERS: dict[str, Binder] = {"onnxruntime": bind_onnxruntime, "OpenVINO": bind_openvino}
VERSIONS = {
    "onnxruntime": onnxruntime.__version__,
    "OpenVINO": openvino.__version__.split("-")[0],
}
