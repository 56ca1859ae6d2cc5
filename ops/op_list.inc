// The registry: one line per op, as RONDO_OP(identifier, name, OpKind). RONDO_ENGINE_OP is an op
// without kernels. A comment gives the inputs, with ? for an optional one, and the attributes.
// Unless it says otherwise, an op means what TFLite's op of that name means. Index inputs are
// int32 or int64. No op has a fused activation: loaders make it a node.

// x -> y
RONDO_OP(Abs, "ABS", kElementwise)
RONDO_OP(Ceil, "CEIL", kElementwise)
RONDO_OP(Cos, "COS", kElementwise)
RONDO_OP(Elu, "ELU", kElementwise)
RONDO_OP(Erf, "ERF", kElementwise)
RONDO_OP(Exp, "EXP", kElementwise)
RONDO_OP(Floor, "FLOOR", kElementwise)
RONDO_OP(Gelu, "GELU", kElementwise)  // GeluAttributes
RONDO_OP(HardSwish, "HARD_SWISH", kElementwise)
RONDO_OP(LeakyRelu, "LEAKY_RELU", kElementwise)  // LeakyReluAttributes
RONDO_OP(Log, "LOG", kElementwise)
RONDO_OP(LogicalNot, "LOGICAL_NOT", kElementwise)
RONDO_OP(Logistic, "LOGISTIC", kElementwise)
RONDO_OP(Neg, "NEG", kElementwise)
RONDO_OP(Relu, "RELU", kElementwise)
RONDO_OP(Relu0To1, "RELU_0_TO_1", kElementwise)
RONDO_OP(Relu6, "RELU6", kElementwise)
RONDO_OP(ReluN1To1, "RELU_N1_TO_1", kElementwise)
RONDO_OP(Round, "ROUND", kElementwise)
RONDO_OP(Rsqrt, "RSQRT", kElementwise)
RONDO_OP(Sign, "SIGN", kElementwise)
RONDO_OP(Sin, "SIN", kElementwise)
RONDO_OP(Softplus, "SOFTPLUS", kElementwise)
RONDO_OP(Sqrt, "SQRT", kElementwise)
RONDO_OP(Square, "SQUARE", kElementwise)
RONDO_OP(Tanh, "TANH", kElementwise)

// x -> y of another type. Quantisation parameters sit on the tensors.
RONDO_OP(Cast, "CAST", kElementwise)              // TypeAttributes
RONDO_OP(Dequantize, "DEQUANTIZE", kElementwise)  // Widens float16 and bfloat16 too.
RONDO_OP(Quantize, "QUANTIZE", kElementwise)      // TypeAttributes

// x -> y, rounded to the values of codes (ops/elementwise/fake_quant.cc)
RONDO_OP(DynamicFakeQuant, "DYNAMIC_FAKE_QUANT", kCompute)
RONDO_OP(FakeQuant, "FAKE_QUANT", kElementwise)  // GridAttributes

// a, b -> y, with broadcasting
RONDO_OP(Add, "ADD", kElementwise)
RONDO_OP(Atan2, "ATAN2", kElementwise)
RONDO_OP(Div, "DIV", kElementwise)
RONDO_OP(FloorDiv, "FLOOR_DIV", kElementwise)
RONDO_OP(FloorMod, "FLOOR_MOD", kElementwise)
RONDO_OP(Maximum, "MAXIMUM", kElementwise)
RONDO_OP(Minimum, "MINIMUM", kElementwise)
RONDO_OP(Mul, "MUL", kElementwise)
RONDO_OP(Pow, "POW", kElementwise)
RONDO_OP(Prelu, "PRELU", kElementwise)
RONDO_OP(SquaredDifference, "SQUARED_DIFFERENCE", kElementwise)
RONDO_OP(Sub, "SUB", kElementwise)
RONDO_OP(Equal, "EQUAL", kElementwise)
RONDO_OP(Greater, "GREATER", kElementwise)
RONDO_OP(GreaterEqual, "GREATER_EQUAL", kElementwise)
RONDO_OP(Less, "LESS", kElementwise)
RONDO_OP(LessEqual, "LESS_EQUAL", kElementwise)
RONDO_OP(NotEqual, "NOT_EQUAL", kElementwise)
RONDO_OP(LogicalAnd, "LOGICAL_AND", kElementwise)
RONDO_OP(LogicalOr, "LOGICAL_OR", kElementwise)
RONDO_OP(Select, "SELECT", kElementwise)  // condition, a, b; as SELECT_V2

// Windows on x (ops/movement/view.h)
RONDO_OP(BroadcastTo, "BROADCAST_TO", kView)  // x, shape; x and shape broadcast together
RONDO_OP(ExpandDims, "EXPAND_DIMS", kView)    // x; AxisAttributes
RONDO_OP(Reshape, "RESHAPE", kView)           // x, shape with at most one -1
RONDO_OP(Reverse, "REVERSE", kView)           // x, axes
RONDO_OP(Slice, "SLICE", kView)               // x, begin, size with -1 for the rest
RONDO_OP(Split, "SPLIT", kView)      // x, sizes? with at most one -1; AxisAttributes
RONDO_OP(Squeeze, "SQUEEZE", kView)  // x, axes?; without axes, all of size 1
RONDO_OP(StridedSlice, "STRIDED_SLICE", kView)  // x, begin, end, strides; StridedSliceAttributes
RONDO_OP(Transpose, "TRANSPOSE", kView)         // x, permutation
RONDO_OP(Unpack, "UNPACK", kView)               // x; AxisAttributes
RONDO_OP(View, "VIEW", kView)  // x, shape, strides, offset; in specialised graphs only

// Other ways to move elements
RONDO_OP(BatchToSpace, "BATCH_TO_SPACE_ND", kMove)  // x, block shape, crops
RONDO_OP(Concat, "CONCATENATION", kMove)            // x...; AxisAttributes
RONDO_OP(Gather, "GATHER", kMove)  // table, indices, from the end if negative; GatherAttributes
RONDO_OP(GatherNd, "GATHER_ND", kMove)  // table, indices
RONDO_OP(Pack, "PACK", kMove)           // x...; AxisAttributes
RONDO_OP(Pad, "PAD", kMove)  // x, paddings [rank,2] (negative crops), value?; PadAttributes
RONDO_OP(ScatterNd, "SCATTER_ND_UPDATE", kMove)     // x, indices, updates; as ONNX's ScatterND
RONDO_OP(SpaceToBatch, "SPACE_TO_BATCH_ND", kMove)  // x, block shape, paddings
RONDO_OP(Tile, "TILE", kMove)                       // x, multiples
RONDO_OP(UpdateSlice, "DYNAMIC_UPDATE_SLICE", kMove)  // x, update, start indices

// Shape arithmetic
RONDO_OP(Fill, "FILL", kCompute)      // shape, value
RONDO_OP(Range, "RANGE", kCompute)    // start, limit, delta
RONDO_OP(Shape, "SHAPE", kShapeOnly)  // x; TypeAttributes

// x, axes; ReduceAttributes
RONDO_OP(Mean, "MEAN", kCompute)
RONDO_OP(ReduceAll, "REDUCE_ALL", kCompute)
RONDO_OP(ReduceAny, "REDUCE_ANY", kCompute)
RONDO_OP(ReduceMax, "REDUCE_MAX", kCompute)
RONDO_OP(ReduceMin, "REDUCE_MIN", kCompute)
RONDO_OP(ReduceProd, "REDUCE_PROD", kCompute)
RONDO_OP(Sum, "SUM", kCompute)
// x, axis; CumSumAttributes
RONDO_OP(CumSum, "CUMSUM", kCompute)
// x; ArgAttributes
RONDO_OP(ArgMax, "ARG_MAX", kCompute)
RONDO_OP(ArgMin, "ARG_MIN", kCompute)
// As SCATTER_ND_UPDATE, but it adds the updates to x
RONDO_OP(ScatterAdd, "SCATTER_ND_ADD", kCompute)

// Along the last axis
RONDO_OP(L2Normalize, "L2_NORMALIZATION", kCompute)
RONDO_OP(LogSoftmax, "LOG_SOFTMAX", kCompute)
RONDO_OP(Softmax, "SOFTMAX", kCompute)  // SoftmaxAttributes
RONDO_OP(TopK, "TOPK_V2", kCompute)     // x, k -> values, indices

// x, scale?, shift?; NormAttributes
RONDO_OP(InstanceNorm, "INSTANCE_NORM", kCompute)
RONDO_OP(LayerNorm, "LAYER_NORM", kCompute)

// Matrix products
RONDO_OP(Dense, "FULLY_CONNECTED", kCompute)  // x, weights [out,in], bias? [out]; DenseAttributes
RONDO_OP(MatMul, "BATCH_MATMUL", kCompute)    // a, b of rank 2 or more; MatMulAttributes

// Over x [N,H,W,C]; WindowAttributes
RONDO_OP(Conv, "CONV_2D", kCompute)  // x, filter [out,kh,kw,C/groups], bias? [out]
RONDO_OP(DepthwiseConv, "DEPTHWISE_CONV_2D", kCompute)  // x, filter [1,kh,kw,out], bias?
// x, filter [out,kh,kw,C/groups], bias?, output shape?; the shape goes with kSame and kValid
RONDO_OP(TransposeConv, "TRANSPOSE_CONV", kCompute)
RONDO_OP(AveragePool, "AVERAGE_POOL_2D", kCompute)
RONDO_OP(MaxPool, "MAX_POOL_2D", kCompute)

// On [...,2] as complex numbers and [...,1] as reals; DftAttributes. As ONNX's (ops/spectral/).
RONDO_OP(Dft, "DFT", kCompute)    // x, length?; along the last axis but one
RONDO_OP(Stft, "STFT", kCompute)  // x, step, window?, length?
RONDO_OP(ComplexAbs, "COMPLEX_ABS", kCompute)  // x; no attributes

// The recurrent op with its three cells: RecurrentInput, RecurrentOutput, RecurrentAttributes
RONDO_OP(Gru, "GRU", kCompute)
RONDO_OP(Lstm, "LSTM", kCompute)
RONDO_OP(Rnn, "RNN", kCompute)

// In a trainer's graph only: LossInput, LossAttributes (ops/loss/losses.h)
RONDO_OP(Loss, "LOSS", kCompute)
RONDO_OP(CtcLoss, "CTC_LOSS", kCompute)
// Likewise
RONDO_OP(Dropout, "DROPOUT", kCompute)   // x, key; DropoutAttributes (ops/elementwise/dropout.h)
RONDO_OP(LowRank, "LOW_RANK", kCompute)  // x, y, down [rank,in], up [out,rank]: y + x down^T up^T

// values... -> values...; blocks: the condition and the body, which both take all the values
RONDO_ENGINE_OP(While, "WHILE", kLoop)
// condition, arguments... -> results...; blocks: then and else, which both take the arguments
RONDO_ENGINE_OP(If, "IF", kBranch)
// carried..., scanned..., invariant... -> carried..., stacks...; one block; ScanAttributes
RONDO_ENGINE_OP(Scan, "SCAN", kScan)

// Lists of equally shaped tensors, which a pass turns into row updates of one tensor
RONDO_ENGINE_OP(ListReserve, "LIST_RESERVE", kTransient)  // element shape with -1s, count; TypeAttributes
RONDO_ENGINE_OP(ListFromTensor, "LIST_FROM_TENSOR", kTransient)  // x
RONDO_ENGINE_OP(ListGet, "LIST_GET", kTransient)                 // list, index
RONDO_ENGINE_OP(ListSet, "LIST_SET", kTransient)                 // list, index, element
RONDO_ENGINE_OP(ListStack, "LIST_STACK", kTransient)             // list
