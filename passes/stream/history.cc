#include "passes/stream/history.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/limits.h"
#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "ops/movement/copy.h"
#include "passes/axes/resize.h"

namespace rondo {
namespace {

using enum OpCode;

// A tensor of a call, with consecutive positions along `axis`.
struct Strip {
  TensorId id;
  Shape shape;
  int axis;

  int length() const { return shape[axis]; }
  Strip As(TensorId other, int other_length) const {
    Strip strip = {other, shape, axis};
    strip.shape[axis] = other_length;
    return strip;
  }
};

using Element = std::array<std::byte, 8>;  // Of any type.

class HistoryWriter {
 public:
  HistoryWriter(Graph& graph, const AxisTrace& trace, const std::vector<Pace>& paces)
      : graph_(graph), trace_(trace), paces_(paces), editor_(graph) {}

  Status Run() {
    for (int index = 0; index < std::ssize(graph_.main().nodes); ++index) {
      const Node& node = graph_.main().nodes[index];
      Visit(node, std::count(trace_.stepping.begin(), trace_.stepping.end(), index) > 0);
      if (bytes_ > kMaxFoldedBytes) {
        return CannotStream(
            graph_, node,
            Format("needs a history above the limit of %d MiB (RONDO_MAX_FOLDED_MIB)",
                   RONDO_MAX_FOLDED_MIB));
      }
    }
    editor_.Commit();
    return {};
  }

 private:
  bool has_pace(TensorId id) const {
    return id != kNone && id < std::ssize(paces_) && paces_[id].steps > 0;
  }

  Strip StripOf(TensorId id) const {
    const Strip whole = {id, graph_.tensors[id].shape, trace_.AxisIn(graph_, id)};
    return whole.As(id, whole.length() / trace_.courses[id].size * paces_[id].held());
  }

  void Visit(const Node& node, bool stepping) {
    in_ = JointPace(paces_, node);
    if (in_.steps == 0) return;
    editor_.EmitAt(node);
    const Strip x = StripOf(node.inputs[SlidInput(paces_, node)]);
    Node rest = node;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!has_pace(node.outputs[i]) || !trace_.windows[node.outputs[i]]) continue;
      Slide(node, static_cast<int>(i), x);
      rest.outputs[i] = kNone;
    }
    if (std::count(rest.outputs.begin(), rest.outputs.end(), kNone) == std::ssize(rest.outputs))
      return;
    if (KindOf(node.op) == OpKind::kView ||
        (node.op == kGather && x.id == node.inputs[0] && !has_pace(node.outputs[0]))) {
      // A lost output stays as it is: the calls are then whole windows.
      for (TensorId& id : rest.outputs) {
        if (id != kNone && trace_.courses[id].kind == Course::kLost) id = kNone;
      }
      if (rest.outputs[0] != kNone || node.op != kGather)
        EmitResized(editor_, trace_, rest, x.id, x.length());
      return;
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!has_pace(node.inputs[i]) || paces_[node.inputs[i]].lead == in_.lead) continue;
      const TensorId aligned = Align(node.inputs[i]);
      editor_.Modify(node).inputs[i] = aligned;
    }
    std::vector<TensorId> inputs = node.inputs;
    for (const StepTable& table : trace_.tables) {
      if (table.node == &node) inputs[table.input] = Resized(table, trace_.courses[x.id].size);
    }
    editor_.Modify(node).inputs = std::move(inputs);
    if (stepping && in_.delay() > 0) SkipDelay(node, x);
    const auto is_lost = [&](TensorId id) {
      return id != kNone && trace_.courses[id].kind == Course::kLost;
    };
    if (stepping || !IsScan(node.op) ||
        std::any_of(node.outputs.begin(), node.outputs.end(), is_lost))
      return;
    for (const Node& inner : graph_.blocks[node.blocks[0]].nodes) Visit(inner, false);
  }

  // The entries for a call, of a table for a window of so many positions.
  TensorId Resized(const StepTable& table, int positions) {
    const TensorId id = table.node->inputs[table.input];
    Shape shape = graph_.tensors[id].shape;
    Shape strides = StridesOf(shape);
    strides[table.axis] = 0;
    shape[table.axis] = SaturateToInt(std::int64_t{shape[table.axis]} * in_.held() / positions);
    const TensorId first = Viewed(id, shape, strides);
    if (!table.counts) return first;

    // In integers, since float32 stops counting at 2^24.
    Strip counts = {kNone, shape, table.axis};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axis != table.axis) counts.shape[axis] = 1;
    }
    std::vector<std::int64_t> from_one(counts.length());
    std::iota(from_one.begin(), from_one.end(), 1);
    counts.id = editor_.Constant(MakeConstant(counts.shape, from_one));
    counts.id = editor_.Op(kAdd, {Remember(counts, Zeros(counts, 1)).id, counts.id});
    SetNext(Cut(counts, in_.steps - 1, 1));
    return editor_.Op(kMul,
                      {first, editor_.Op(kCast, {counts.id}, TypeAttributes{DType::kFloat32})});
  }

  // An op on the elements of `like`, which keep their meaning.
  TensorId Moved(TensorId like, OpCode op, std::vector<TensorId> inputs,
                 const Attributes& attributes = {}) {
    const TensorId id = editor_.Op(op, std::move(inputs), attributes);
    graph_.tensors[id].type = graph_.tensors[like].type;
    graph_.tensors[id].quantization = graph_.tensors[like].quantization;
    return id;
  }

  TensorId Ints(const Shape& shape) { return editor_.Ints({shape.begin(), shape.end()}); }

  TensorId Viewed(TensorId x, const Shape& shape, const Shape& strides, int offset = 0) {
    return Moved(x, kView, {x, Ints(shape), Ints(strides), editor_.Ints({offset})});
  }

  Strip Cut(const Strip& x, int begin, int count, int step = 1) {
    if (count == x.length()) return x;
    Shape strides = StridesOf(x.shape);
    const int offset = begin * strides[x.axis];
    if (count > 1) strides[x.axis] *= step;
    return x.As(Viewed(x.id, x.As(kNone, count).shape, strides, offset), count);
  }

  // Makes `x` the old tensor `id`.
  void TakeOver(TensorId id, const Strip& x) {
    editor_.Add({kReshape, {x.id, Ints(x.shape)}, {id}});
  }

  // A constant of the kind of `like`. It has no data past the limit, which Run then reports.
  Tensor Filled(TensorId like, const Shape& shape, const Element& element) {
    const DType type = graph_.tensors[like].type;
    std::size_t size = SizeOf(type);
    for (const int dim : shape) size = SaturatingMultiply(size, dim);
    bytes_ = SaturatingAdd(bytes_, size);
    std::vector<std::byte> bytes(bytes_ > kMaxFoldedBytes ? 0 : size);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = element[i % SizeOf(type)];
    Tensor tensor = {.type = type,
                     .storage = Storage::kConstant,
                     .shape = shape,
                     .data = Bytes::Own(std::move(bytes))};
    tensor.quantization = graph_.tensors[like].quantization;
    return tensor;
  }
  Tensor Zeros(const Strip& like, int length) {
    return Filled(like.id, like.As(kNone, length).shape,
                  std::bit_cast<Element>(ZeroOf(graph_.tensors[like.id])));
  }

  // A new variable, whose next value must be given before there is another.
  Strip Remember(const Strip& like, Tensor initial) {
    const std::string name = Format("history_%d", histories_++);
    const TensorId id = graph_.AddTensor({.name = name,
                                          .type = initial.type,
                                          .shape = initial.shape,
                                          .quantization = initial.quantization});
    graph_.main().inputs.push_back(id);
    graph_.variables.push_back({name, std::move(initial)});
    return {id, graph_.tensors[id].shape, like.axis};
  }
  void SetNext(const Strip& next) { graph_.main().outputs.push_back(next.id); }

  Strip Join(const Strip& history, const Strip& x) {
    return x.As(Moved(x.id, kConcat, {history.id, x.id}, AxisAttributes{x.axis}),
                history.length() + x.length());
  }

  // `x` behind `history`, which moves on by the steps of a call.
  Strip Extend(const Strip& history, const Strip& x) {
    const Strip joined = Join(history, x);
    SetNext(Cut(joined, in_.steps, history.length()));
    return joined;
  }
  Strip AfterZeros(const Strip& x, int count) {
    return count > 0 ? Extend(Remember(x, Zeros(x, count)), x) : x;
  }

  // For each position of `x` behind `count` earlier ones, whether the stream had begun by then. The
  // other axes have size 1.
  Strip Begun(const Strip& x, int count) {
    Strip flags = x;
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      if (axis != x.axis) flags.shape[axis] = 1;
    }
    flags.id = editor_.Constant(MakeConstant(
        DType::kBool, flags.shape, Bytes::Own(std::vector<std::byte>(x.length(), std::byte{1}))));
    return AfterZeros(flags, count);
  }

  // `x` behind `count` earlier positions, which are `value` at the start of the stream. An infinite
  // one is not stored, since training takes a state that is not finite for a spoilt one.
  Strip AfterValue(const Strip& x, int count, const Element& value) {
    const DType type = graph_.tensors[x.id].type;
    alignas(8) const Element aligned = value;
    if (type != DType::kFloat32 || std::isfinite(LoadReal<float>(aligned.data(), type, 0)))
      return Extend(Remember(x, Filled(x.id, x.As(kNone, count).shape, value)), x);
    const Strip begun = Begun(x, count);
    const Strip joined = AfterZeros(x, count);
    const TensorId padding = editor_.Constant(Filled(x.id, {}, value));
    return joined.As(Moved(x.id, kSelect, {begun.id, joined.id, padding}), joined.length());
  }

  // Likewise, with copies of the stream's first position.
  Strip AfterFirst(const Strip& x, int count) {
    const TensorId begun = Cut(Begun(x, 1), 0, 1).id;
    const TensorId first = Cut(x, 0, 1).id;
    Strip history = Remember(x, Zeros(x, count));
    history.id = Moved(x.id, kSelect, {begun, history.id, first});
    return Extend(history, x);
  }

  // An input as the node's other inputs have their positions.
  TensorId Align(TensorId id) {
    const Strip given = StripOf(id);
    const Course& course = trace_.courses[id];
    const Pace& pace = paces_[id];
    // Its axis may hold more than the positions.
    const int outer =
        static_cast<int>(graph_.tensors[id].shape.size()) / course.size / course.stride;
    Strip x = {kNone, {outer, pace.held(), course.stride}, 1};
    x.id = Moved(id, kReshape, {id, Ints(x.shape)});
    x = Cut(AfterZeros(x, in_.delay() - pace.delay()), 0, in_.held());
    const Shape shape = given.As(kNone, given.length() / pace.held() * in_.held()).shape;
    return Moved(id, kReshape, {x.id, Ints(shape)});
  }

  // Keeps a state as it is until the first position that means something.
  void SkipDelay(const Node& node, const Strip& x) {
    const TensorId flags = Cut(Begun({kNone, {in_.steps}, 0}, in_.delay()), 0, in_.steps).id;
    if (IsScan(node.op)) return MaskScan(editor_, node, flags, {});
    const TensorId mask =
        Viewed(flags, {x.shape[0], x.shape[1]}, x.axis == 0 ? Shape{1, 0} : Shape{0, 1});
    std::vector<TensorId>& inputs = editor_.Modify(node).inputs;
    inputs.resize(RecurrentInput::kCount, kNone);
    inputs[RecurrentInput::kMask] = mask;
  }

  void Slide(const Node& node, int output, const Strip& x) {
    const TensorId y = node.outputs[output];
    const WindowAxis& window = *trace_.windows[y];
    const int count = paces_[y].held();
    if (node.op == kCumSum) return ContinueSum(node, x);
    if (node.op == kTransposeConv) return ContinueOverlap(node, x, window, count);

    // How many positions before those of x the call's first window starts.
    const int before = paces_[y].delay() * window.stride + window.pad_before - in_.delay();
    const int begin = std::max(-before, 0);
    if (KindOf(node.op) == OpKind::kView) {
      Node alone = node;
      std::fill(alone.outputs.begin(), alone.outputs.end(), kNone);
      alone.outputs[output] = y;
      const Strip taken = Cut(AfterZeros(x, before), begin, count, window.stride);
      return EmitResized(editor_, trace_, alone, taken.id, count);
    }
    if (node.op == kPad) return TakeOver(y, Cut(Padded(node, x, before), begin, count));
    if (node.op == kConcat) return TakeOver(y, Cut(Prefixed(node, x, before), 0, count));

    if (node.op == kStft) {
      Node slid = node;
      slid.inputs[0] = Cut(AfterZeros(x, before), begin, ExtentOf(window, count)).id;
      return editor_.Add(std::move(slid));
    }

    const bool lowest = node.op == kMaxPool && window.pad_before > 0;
    Strip read = lowest ? AfterValue(x, before, LowestOf(x)) : AfterZeros(x, before);
    Node slid = Unpadded(node, x.axis);
    // A window that hung over the end would be one too many.
    if (slid.attributes.as<WindowAttributes>().ceil_mode || begin > 0 ||
        read.length() >= ExtentOf(window, count + 1))
      read = Cut(read, begin, ExtentOf(window, count));
    slid.inputs[0] = read.id;
    if (node.op == kAveragePool && window.pad_before > 0 &&
        !slid.attributes.as<WindowAttributes>().count_padding)
      return AverageWhatHasBegun(slid, x, before, read.length());
    editor_.Add(std::move(slid));
  }

  Element LowestOf(const Strip& x) const {
    const DType type = graph_.tensors[x.id].type;
    alignas(8) Element lowest = {};
    StoreReal(lowest.data(), type, 0, -std::numeric_limits<float>::infinity());
    return lowest;
  }

  // A convolution or a pool that pads or crops its other axis as before, and not this one.
  Node Unpadded(const Node& node, int axis) const {
    const Window window = *WindowOfLayer(NodeView(graph_.tensors, node));
    const WindowAxis& other = axis == 1 ? window.width : window.height;
    auto attributes = node.attributes.as<WindowAttributes>();
    attributes.padding = Padding::kExplicit;
    attributes.pad_before = attributes.pad_after = {0, 0};
    attributes.pad_before[2 - axis] = other.pad_before;
    attributes.pad_after[2 - axis] =
        node.op == kTransposeConv ? ExtentOf(other, other.stops) - other.pad_before - other.pixels
                                  : other.pad_after;
    return {node.op, node.inputs, node.outputs, attributes};
  }

  // The mean of a window whose history may be zeros, over the share of it that is not.
  void AverageWhatHasBegun(const Node& pool, const Strip& x, int before, int length) {
    const TensorId begun =
        editor_.Op(kCast, {Cut(Begun(x, before), 0, length).id}, TypeAttributes{DType::kFloat32});
    const auto given = pool.attributes.as<WindowAttributes>();
    WindowAttributes over_time;
    over_time.size[x.axis - 1] = given.size[x.axis - 1];
    over_time.stride[x.axis - 1] = given.stride[x.axis - 1];
    const TensorId share = editor_.Op(kAveragePool, {begun}, over_time);
    const TensorId mean = editor_.Op(kAveragePool, pool.inputs, given);
    editor_.Add({kDiv, {mean, share}, pool.outputs});
  }

  // Pads the other axes first, so that the history is padded once.
  Strip Padded(const Node& node, Strip x, int before) {
    std::vector<int> amounts;
    for (const std::int64_t amount : IntsOf(graph_.tensors[node.inputs[1]]))
      amounts.push_back(std::ssize(amounts) / 2 == x.axis ? 0 : static_cast<int>(amount));
    if (std::count(amounts.begin(), amounts.end(), 0) < std::ssize(amounts)) {
      std::vector<TensorId> inputs = node.inputs;
      inputs[1] = editor_.Constant(MakeConstant<int>({x.shape.rank(), 2}, amounts));
      const Strip whole = {kNone, graph_.tensors[node.outputs[0]].shape, x.axis};
      x = whole.As(Moved(x.id, kPad, std::move(inputs), node.attributes), x.length());
    }
    if (before <= 0 || in_.delay() > 0) return AfterZeros(x, before);
    if (node.attributes.as<PadAttributes>().mode == PadMode::kEdge) return AfterFirst(x, before);
    Element value = std::bit_cast<Element>(ZeroOf(graph_.tensors[x.id]));
    if (node.input(2) != kNone) {
      const Tensor& given = graph_.tensors[node.inputs[2]];
      std::memcpy(value.data(), given.data.data(), given.data.size());
    }
    return AfterValue(x, before, value);
  }

  // The constants that a concatenation puts before `x` become histories, the nearest first.
  Strip Prefixed(const Node& node, Strip x, int before) {
    for (int i = SlidInput(paces_, node) - 1; i >= 0 && before > 0; --i) {
      Tensor initial = graph_.tensors[node.inputs[i]];
      if (initial.shape.size() > 0) x = Extend(Remember(x, std::move(initial)), x);
    }
    return x;
  }

  // With the total so far as a first position, the sums are taken in the order of one long window.
  void ContinueSum(const Node& node, const Strip& x) {
    Strip sums = Join(Remember(x, Zeros(x, 1)), x);
    sums.id = Moved(x.id, kCumSum, {sums.id, node.inputs[1]});
    SetNext(Cut(sums, in_.steps, 1));
    const bool exclusive = node.attributes.as<CumSumAttributes>().exclusive;
    TakeOver(node.outputs[0], Cut(sums, exclusive ? 0 : 1, x.length()));
  }

  // A transposed convolution takes again the earlier positions whose windows reach into this call.
  void ContinueOverlap(const Node& node, const Strip& x, const WindowAxis& window, int count) {
    constexpr int kOutputShape = 3;
    const int before = std::max(ExtentOf(window, 1) - 1 - window.pad_before, 0) / window.stride;
    Node spread = Unpadded(node, x.axis);
    spread.inputs[0] = AfterZeros(x, before).id;
    if (spread.input(kOutputShape) != kNone) spread.inputs[kOutputShape] = kNone;
    auto attributes = spread.attributes.as<WindowAttributes>();
    const int cropped = before * window.stride + window.pad_before;
    attributes.pad_before[x.axis - 1] = cropped;
    attributes.pad_after[x.axis - 1] = ExtentOf(window, before + x.length()) - cropped - count;
    spread.attributes = attributes;
    editor_.Add(std::move(spread));
  }

  Graph& graph_;
  const AxisTrace& trace_;
  const std::vector<Pace>& paces_;
  Editor editor_;
  Pace in_;  // Of the present node's inputs.
  int histories_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

Status CarryHistories(Graph& graph, const AxisTrace& trace, const std::vector<Pace>& paces) {
  return HistoryWriter(graph, trace, paces).Run();
}

}  // namespace rondo
