// The files under tests/data that are refused, by name, and a part of the reason.
{"lstm_without_rows.onnx", "R has fewer rows"},
{"needs_weights.onnx", "its data is in the separate file"},
{"resize_to_matrix.onnx", "have the shape [3,0], expected [3]"},
{"scalar_lengths.onnx", "too few axes"},
{"split_into_millions.onnx", "RONDO_MAX_NODES"},
{"unnamed_output.onnx", "an output has no name"},
{"v1_admitting_gru.checkpoint", "belongs to another model"},
{"v1_causal_stream.checkpoint", "belongs to another model"},
