// The files here that are refused, and a part of the reason.
{"lstm_without_rows.onnx", "R has fewer rows"},
{"resize_to_matrix.onnx", "have the shape [3,0], expected [3]"},
{"scalar_lengths.onnx", "too few axes"},
{"split_into_millions.onnx", "RONDO_MAX_NODES"},
{"unnamed_output.onnx", "an output has no name"},
{"v1_admitting_gru.checkpoint", "belongs to another model"},
