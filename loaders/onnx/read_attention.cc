// Attention, and the ops that stand beside it or in its place. With a batch of B, L queries, T keys
// or steps, H heads and d numbers in a head.

#include <limits>

#include "loaders/onnx/loop_builder.h"
#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

constexpr double kMaskedScore = -std::numeric_limits<double>::infinity();

// Keeps the first `kept` axes of x, and gives the rest these sizes.
TensorId Regrouped(Builder& b, TensorId x, int kept, const Int64s& sizes) {
  return b.Op(kReshape, {x, b.Concat({b.Dims(x, 0, kept), b.Longs(sizes)})});
}

// [B,T,H d] -> [B,T,H,d]
TensorId SplitHeads(Builder& b, TensorId x, std::int64_t heads) {
  const Shape shape = b.ExampleShape(x);
  if (shape.rank() != 3 || heads < 1 || heads > shape[2] || shape[2] % heads != 0) {
    Refuse(InvalidFile("an operand of shape %s does not hold %s heads", shape.ToString().c_str(),
                       std::to_string(heads).c_str()));
  }
  return Regrouped(b, x, 2, {heads, shape[2] / heads});
}

// Repeats each head along `axis`, until there are as many as `like` has.
TensorId RepeatHeads(Builder& b, TensorId x, TensorId like, int axis) {
  const int own = b.ExampleShape(x)[axis];
  const int heads = b.ExampleShape(like)[axis];
  if (own == heads) return x;
  if (own == 0 || heads == 0 || heads % own != 0)
    Refuse(InvalidFile("%d heads are no multiple of %d", heads, own));
  const TensorId sources = b.Op(kDiv, {b.Iota(b.Long(heads)), b.Long(heads / own)});
  return b.Op(kGather, {x, sources}, GatherAttributes{axis});
}

// The attribute, or else 1 / sqrt(d).
TensorId ScoreScale(Builder& b, NodeReader& node, TensorId queries) {
  const float stated = node.Float("scale", 0);
  if (stated != 0) return b.Scalar(stated);
  return b.Op(kRsqrt, {b.Cast(b.Dim(queries, -1), DType::kFloat32)});
}

// What the mask adds to the scores. It hides the keys that it is too short for.
TensorId MaskBias(Builder& b, NodeReader& node, TensorId keys) {
  TensorId mask = node.OptionalInput(3);
  if (mask == kNone) return kNone;
  mask = b.Type(mask) == DType::kBool ? b.Op(kSelect, {mask, b.Scalar(0), b.Scalar(kMaskedScore)})
                                      : b.Cast(mask, DType::kFloat32);
  if (b.Rank(mask) == 0) Refuse(InvalidFile("its mask is a scalar"));
  if (node.opset() < 24) return mask;
  const TensorId lacking = b.Unsqueeze(b.Op(kSub, {b.Dim(keys, 2), b.Dim(mask, -1)}), 0);
  if (b.ConstantInts(lacking) == Int64s{0}) return mask;
  return node.Call(
      "Pad", {mask, b.Concat({b.Longs({0}), lacking}), b.Scalar(kMaskedScore), b.Longs({-1})});
}

// Whether a query may see a key by their positions: [L,T] or [B,1,L,T], or kNone if always.
TensorId VisibleKeys(Builder& b, NodeReader& node, TensorId queries, TensorId keys) {
  TensorId visible = kNone;
  const auto require = [&](OpCode comparison, TensorId left, TensorId right) {
    const TensorId holds = b.Op(comparison, {left, right});
    visible = visible == kNone ? holds : b.Op(kLogicalAnd, {visible, holds});
  };
  const TensorId key_positions = b.Iota(b.Dim(keys, 2));
  TensorId positions = b.Unsqueeze(b.Iota(b.Dim(queries, 2)), 1);
  if (node.OptionalInput(6) != kNone) {
    // The queries are the last of each sample's valid keys.
    const TensorId valid = b.Rearrange(node.Input(6), AlongAxis(4, 0));
    require(kLess, key_positions, valid);
    positions = b.Op(kAdd, {positions, b.Op(kSub, {valid, b.Dim(queries, 2)})});
  } else if (node.OptionalInput(4) != kNone) {
    positions = b.Op(kAdd, {positions, b.Dim(node.Input(4), 2)});
  }
  const TensorId ahead = b.Op(kSub, {key_positions, positions});
  const std::int64_t left = node.Int("left_window_size", -1);
  const std::int64_t right = node.Int("right_window_size", -1);
  if (left < -1 || right < -1) Refuse(InvalidFile("a window's size is below -1"));
  if (node.Flag("is_causal")) require(kLessEqual, ahead, b.Long(0));
  if (left >= 0) require(kGreaterEqual, ahead, b.Long(-left));
  if (right >= 0) require(kLessEqual, ahead, b.Long(right));
  return visible;
}

// Q, K, V, mask?, past keys?, past values?, valid keys? -> Y, all keys, all values, scores
Ids Attention(Builder& b, NodeReader& node) {
  node.Disregard("softmax_precision");
  const bool packed = b.Rank(node.Input(0)) == 3;
  const auto by_heads = [&](int index, const char* heads, int past) {  // [B,H,T,d]
    TensorId x = node.Input(index);
    if (packed) x = b.Rearrange(SplitHeads(b, x, node.Int(heads)), {0, 2, 1, 3});
    if (b.Rank(x) != 4) Refuse(InvalidFile("Q, K and V must all have a rank of 3 or of 4"));
    node.ExpectInt(heads, b.ExampleShape(x)[1]);
    return index == 0 || node.OptionalInput(past) == kNone ? x : b.Concat({node.Input(past), x}, 2);
  };
  const TensorId queries = by_heads(0, "q_num_heads", 0);
  const TensorId keys = by_heads(1, "kv_num_heads", 4);
  const TensorId values = by_heads(2, "kv_num_heads", 5);

  Ids stages;  // By qk_matmul_output_mode.
  TensorId scores =
      b.Op(kMatMul,
           {b.Op(kMul, {queries, ScoreScale(b, node, queries)}), RepeatHeads(b, keys, queries, 1)},
           MatMulAttributes{.transpose_b = true});
  stages.push_back(scores);
  if (const float cap = node.Float("softcap", 0); cap > 0)
    scores = b.Op(kMul, {b.Op(kTanh, {b.Op(kDiv, {scores, b.Scalar(cap)})}), b.Scalar(cap)});
  stages.push_back(scores);
  TensorId bias = MaskBias(b, node, keys);
  if (const TensorId visible = VisibleKeys(b, node, queries, keys); visible != kNone)
    bias = b.Op(kSelect, {visible, bias == kNone ? b.Scalar(0) : bias, b.Scalar(kMaskedScore)});
  if (bias != kNone) scores = b.Op(kAdd, {scores, bias});
  stages.push_back(scores);

  TensorId weights = kNone;
  if (bias == kNone) {
    weights = b.Op(kSoftmax, {scores});
  } else {
    // A query that sees no key gives zeros.
    const TensorId best =
        b.Op(kReduceMax, {bias, b.Ints({b.Rank(bias) - 1})}, ReduceAttributes{true});
    const TensorId blind = b.Op(kEqual, {best, b.Scalar(kMaskedScore)});
    const auto zeroed = [&](TensorId x) { return b.Op(kSelect, {blind, b.Scalar(0), x}); };
    weights = zeroed(b.Op(kSoftmax, {zeroed(scores)}));
  }
  stages.push_back(weights);

  const std::int64_t stage = node.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    Refuse(InvalidFile("qk_matmul_output_mode is not from 0 to 3"));
  TensorId y = b.Op(kMatMul, {weights, RepeatHeads(b, values, queries, 1)});
  if (packed) y = Regrouped(b, b.Rearrange(y, {0, 2, 1, 3}), 2, {-1});
  return {y, keys, values, stages[stage]};
}

// Turns pairs of each head's first numbers by the angles of their position.
// x, cosines, sines, positions?
Ids RotaryEmbedding(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const bool packed = b.Rank(x) == 3;
  const std::int64_t count = node.Int("num_heads", 0);
  const TensorId heads = packed ? SplitHeads(b, x, count) : x;
  if (b.Rank(heads) != 4) Refuse(InvalidFile("its input must have a rank of 3 or 4"));
  const int size = b.ExampleShape(heads)[3];
  const std::int64_t stated = node.Int("rotary_embedding_dim", 0);
  const std::int64_t turned = stated == 0 ? size : stated;
  if (turned < 0 || turned > size || turned % 2 != 0)
    Refuse(InvalidFile("cannot turn that many of a head's %d numbers in pairs", size));
  const auto table = [&](int index) {
    const TensorId positions = node.OptionalInput(3);
    const TensorId rows =
        positions == kNone ? node.Input(index) : b.Op(kGather, {node.Input(index), positions});
    if (b.Rank(rows) != 3)
      Refuse(InvalidFile("its tables do not give an angle per sample, step and pair"));
    return b.Unsqueeze(rows, packed ? 2 : 1);
  };
  const auto part = [&](std::int64_t first, std::int64_t last, std::int64_t step) {
    return node.Call("Slice",
                     {heads, b.Longs({first}), b.Longs({last}), b.Longs({3}), b.Longs({step})});
  };
  const bool interleaved = node.Flag("interleaved");
  const TensorId real = interleaved ? part(0, turned, 2) : part(0, turned / 2, 1);
  const TensorId imaginary = interleaved ? part(1, turned, 2) : part(turned / 2, turned, 1);
  const TensorId cosines = table(1);
  const TensorId sines = table(2);
  const Ids halves = {b.Op(kSub, {b.Op(kMul, {real, cosines}), b.Op(kMul, {imaginary, sines})}),
                      b.Op(kAdd, {b.Op(kMul, {real, sines}), b.Op(kMul, {imaginary, cosines})})};
  TensorId y = interleaved ? Regrouped(b, b.Op(kPack, halves, AxisAttributes{4}), 3, {turned})
                           : b.Concat(halves, 3);
  if (turned < size) y = b.Concat({y, part(turned, size, 1)}, 3);
  return {packed ? Regrouped(b, y, 2, {-1}) : y};
}

// Each head has a state S [d of keys, d of values], which a step decays and then adds to:
//   D = exp(decay) S     u = beta (v - k D), or just v     S' = D + k^T u     y = scale q S'
// Q, K, V, state?, decay?, beta? -> Y, the last state, all states
Ids LinearAttention(Builder& b, NodeReader& node) {
  node.Disregard("chunk_size");
  const std::string rule = node.String("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  if (!gated && !corrects && rule != "linear")
    Refuse(InvalidFile("update_rule is '%s'", rule.c_str()));
  if (gated != (node.OptionalInput(4) != kNone) || corrects != (node.OptionalInput(5) != kNone))
    Refuse(InvalidFile("its inputs do not suit the update_rule '%s'", rule.c_str()));
  const std::int64_t key_heads = node.Int("kv_num_heads");
  const std::int64_t value_heads = node.Int("v_num_heads", 0);
  const std::int64_t heads = value_heads == 0 ? key_heads : value_heads;
  const TensorId values = SplitHeads(b, node.Input(2), heads);
  const TensorId keys = RepeatHeads(b, SplitHeads(b, node.Input(1), key_heads), values, 2);
  TensorId queries = SplitHeads(b, node.Input(0), node.Int("q_num_heads"));
  if (value_heads != 0) queries = RepeatHeads(b, queries, values, 2);
  const int key_size = b.ExampleShape(keys)[3];
  const int value_size = b.ExampleShape(values)[3];
  queries = b.Op(kMul, {queries, ScoreScale(b, node, queries)});

  // As [B,T,H,rows,columns], where the rows of the queries are those that share a state.
  Ids sequences = {Regrouped(b, queries, 2, {heads, -1, key_size}), b.Unsqueeze(keys, 3),
                   b.Unsqueeze(values, 3)};
  if (gated) sequences.push_back(b.Unsqueeze(SplitHeads(b, b.Op(kExp, {node.Input(4)}), heads), 4));
  if (corrects) sequences.push_back(b.Rearrange(node.Input(5), {0, 1, 2, kNewAxis, kNewAxis}));
  TensorId first = node.OptionalInput(3);
  if (first == kNone) {
    const TensorId dims = b.Concat({b.Dims(values, 0, 1), b.Longs({heads, key_size, value_size})});
    first = b.Op(kFill, {dims, b.Scalar(0)});
  }
  const Ids results = ScanAlong(b, 1, sequences, first, [&](TensorId state, const Ids& rows) {
    if (gated) state = b.Op(kMul, {state, rows[3]});
    TensorId update = rows[2];
    if (corrects)
      update = b.Op(kMul, {b.Op(kSub, {update, b.Op(kMatMul, {rows[1], state})}), rows.back()});
    state = b.Op(kAdd, {state, b.Op(kMul, {b.Rearrange(rows[1], {0, 1, 3, 2}), update})});
    Ids step = {state, b.Op(kMatMul, {rows[0], state})};
    if (node.HasOutput(2)) step.push_back(state);
    return step;
  });
  return {Regrouped(b, results[1], 2, {-1}), results[0], node.HasOutput(2) ? results[2] : kNone};
}

// x [B,C,T], filter [C,1,taps], bias?, the inputs before x? -> y, the last inputs
Ids CausalConvWithState(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const Shape filter = b.ExampleShape(node.Input(1));
  const std::int64_t dilation = node.Int("dilation", 1);
  if (b.Rank(x) != 3 || filter.rank() != 3 || filter[2] < 1 || dilation < 1 ||
      dilation > kMaxElements)
    Refuse(InvalidFile("needs an input and a filter of rank 3, and a positive dilation"));
  const std::int64_t history = (filter[2] - 1) * dilation;
  const TensorId past = node.OptionalInput(3);
  if (past != kNone && (b.Rank(past) != 3 || b.ExampleShape(past)[2] != history))
    Refuse(InvalidFile("past_state must hold the last %s steps", std::to_string(history).c_str()));
  const TensorId all = past != kNone ? b.Concat({past, x}, 2)
                                     : node.Call("Pad", {x, b.Longs({0, 0, history, 0, 0, 0})});
  TensorId y =
      node.Call("Conv", {all, node.Input(1), node.OptionalInput(2)},
                {IntAttribute("group", filter[0]), IntsAttribute("dilations", {dilation})});
  const std::string activation = node.String("activation", "none");
  if (activation == "silu" || activation == "swish") {
    y = node.Call("Swish", {y});
  } else if (activation != "none") {
    Refuse(InvalidFile("activation is '%s'", activation.c_str()));
  }
  const TensorId end = b.Longs({history == 0 ? 0 : INT64_MAX});
  return {y, node.Call("Slice", {all, b.Longs({-history}), end, b.Longs({2})})};
}

constexpr Translation kAttentionTranslations[] = {
    {"Attention", 7, &Attention},
    {"CausalConvWithState", 4, &CausalConvWithState},
    {"LinearAttention", 6, &LinearAttention},
    {"RotaryEmbedding", 4, &RotaryEmbedding},
};

}  // namespace

std::span<const Translation> AttentionTranslations() { return kAttentionTranslations; }

}  // namespace rondo::onnx
