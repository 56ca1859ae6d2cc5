// Convolutions and pools over one or two axes. ONNX has x [N,C,H,W] and our ops [N,H,W,C]; a single
// axis is the width.

#include <algorithm>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;
using Pair = std::array<int, 2>;

// Far above any real stride or padding, and low enough for products of two to fit an int.
constexpr std::int64_t kMaxExtent = 1 << 15;

int SpatialRank(Builder& b, TensorId x) {
  const int rank = b.Rank(x) - 2;
  if (rank != 1 && rank != 2) Refuse(Unsupported("only 1-D and 2-D windows are supported"));
  return rank;
}

// Also takes a filter [out,C,kh,kw] to [out,kh,kw,C].
TensorId ChannelsLast(Builder& b, TensorId x) {
  return b.Rearrange(x, SpatialRank(b, x) == 1 ? AxisMap{0, kNewAxis, 2, 1} : AxisMap{0, 2, 3, 1});
}

TensorId ChannelsFirst(Builder& b, TensorId y, int spatial_rank) {
  return b.Rearrange(y, spatial_rank == 1 ? AxisMap{0, 3, 2} : AxisMap{0, 3, 1, 2});
}

// Part `part` of an attribute that has `parts` entries for each spatial axis.
Pair PairOf(NodeReader& node, const char* name, int spatial_rank, int fallback, int part = 0,
            int parts = 1) {
  Pair pair = {fallback, fallback};
  const Int64s values = node.Ints(name);
  if (values.empty()) return pair;
  if (std::ssize(values) != parts * spatial_rank) {
    Refuse(
        InvalidFile("%s has %zu entries, expected %d", name, values.size(), parts * spatial_rank));
  }
  for (int i = 0; i < spatial_rank; ++i) {
    const std::int64_t value = values[part * spatial_rank + i];
    if (value < fallback || value > kMaxExtent) {
      Refuse(InvalidFile("%s holds %s", name, std::to_string(value).c_str()));
    }
    pair[2 - spatial_rank + i] = static_cast<int>(value);
  }
  return pair;
}

WindowAttributes WindowOf(NodeReader& node, int spatial_rank) {
  WindowAttributes window{.stride = PairOf(node, "strides", spatial_rank, 1),
                          .dilation = PairOf(node, "dilations", spatial_rank, 1),
                          .pad_before = PairOf(node, "pads", spatial_rank, 0, 0, 2),
                          .pad_after = PairOf(node, "pads", spatial_rank, 0, 1, 2)};
  const bool padded = window.pad_before != Pair{} || window.pad_after != Pair{};
  const std::string mode = node.String("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) {
    window.padding = padded ? Padding::kExplicit : Padding::kValid;
  } else if (padded) {
    Refuse(InvalidFile("has both pads and auto_pad"));
  } else if (mode == "SAME_UPPER") {
    window.padding = Padding::kSame;
  } else if (mode == "SAME_LOWER") {
    window.padding = Padding::kSameLower;
  } else if (mode != "VALID") {
    Refuse(InvalidFile("auto_pad is '%s'", mode.c_str()));
  }
  return window;
}

// The filter as [first,kh,kw,second], checked against x's rank and kernel_shape.
TensorId FilterOf(Builder& b, NodeReader& node) {
  const TensorId filter = node.Input(1);
  const Shape shape = b.ExampleShape(filter);
  const Int64s stated = node.Ints("kernel_shape");
  if (shape.rank() != b.Rank(node.Input(0)) ||
      (!stated.empty() && stated != Int64s(shape.begin() + 2, shape.end()))) {
    Refuse(InvalidFile("its filter %s fits neither its input nor kernel_shape",
                       shape.ToString().c_str()));
  }
  return ChannelsLast(b, filter);
}

Ids WithBias(NodeReader& node, Ids inputs) {
  if (node.OptionalInput(2) != kNone) inputs.push_back(node.Input(2));
  return inputs;
}

Ids Conv(Builder& b, NodeReader& node) {
  const int spatial_rank = SpatialRank(b, node.Input(0));
  const TensorId x = ChannelsLast(b, node.Input(0));
  TensorId filter = FilterOf(b, node);
  const int channels = b.ExampleShape(x).back();
  const int per_group = b.ExampleShape(filter).back();
  const std::int64_t groups = node.Int("group", 1);
  if (groups < 1 || channels % groups != 0 || channels / groups != per_group) {
    Refuse(InvalidFile("its input has %d channels, but its filter takes %s groups of %d", channels,
                       std::to_string(groups).c_str(), per_group));
  }
  const bool depthwise = groups > 1 && per_group == 1;
  if (depthwise) filter = b.Rearrange(filter, {3, 1, 2, 0});
  const TensorId y = b.Op(depthwise ? kDepthwiseConv : kConv, WithBias(node, {x, filter}),
                          WindowOf(node, spatial_rank));
  return {ChannelsFirst(b, y, spatial_rank)};
}

// Every way to state the output's size becomes an explicit crop of the full result, which has
// stride (size - 1) + reach positions.
WindowAttributes TransposedWindow(NodeReader& node, int spatial_rank, const Shape& x,
                                  const Shape& filter) {
  WindowAttributes window = WindowOf(node, spatial_rank);
  const Pair extra = PairOf(node, "output_padding", spatial_rank, 0);
  const bool sized = node.Has("output_shape");
  const Pair sizes = PairOf(node, "output_shape", spatial_rank, 1);
  const bool same = window.padding == Padding::kSame || window.padding == Padding::kSameLower;
  for (int i = 2 - spatial_rank; i < 2; ++i) {
    if (sized || same) {
      const std::int64_t stride = window.stride[i];
      const std::int64_t reach = std::int64_t{filter[i + 1] - 1} * window.dilation[i] + 1;
      const std::int64_t excess = sized ? stride * (x[i + 1] - 1) - sizes[i] : -stride;
      int crop = static_cast<int>(std::min(excess + reach + extra[i], kMaxElements));
      if (!sized) crop = std::max(crop, 0);  // SAME only ever crops.
      const int smaller = std::max(crop, 0) / 2;
      window.pad_before[i] =
          window.padding == Padding::kSame || crop < 0 ? smaller : crop - smaller;
      window.pad_after[i] = crop - window.pad_before[i];
    }
    window.pad_after[i] -= extra[i];
  }
  window.padding = Padding::kExplicit;
  return window;
}

// The filter is [C,out/groups,kh,kw].
Ids ConvTranspose(Builder& b, NodeReader& node) {
  const int spatial_rank = SpatialRank(b, node.Input(0));
  const TensorId x = ChannelsLast(b, node.Input(0));
  TensorId filter = FilterOf(b, node);
  const Shape shape = b.ExampleShape(filter);
  const std::int64_t groups = node.Int("group", 1);
  if (groups < 1 || shape[0] % groups != 0 || shape[0] != b.ExampleShape(x).back()) {
    Refuse(InvalidFile("its filter takes %d channels in %s groups, but its input has %d", shape[0],
                       std::to_string(groups).c_str(), b.ExampleShape(x).back()));
  }
  if (groups == 1) {
    filter = b.Rearrange(filter, {3, 1, 2, 0});
  } else {
    const std::int64_t per_group = shape[0] / groups;
    filter = b.Op(kReshape, {filter, b.Longs({groups, per_group, shape[1], shape[2], shape[3]})});
    filter = b.Op(kReshape, {b.Rearrange(filter, {0, 4, 2, 3, 1}),
                             b.Longs({-1, shape[1], shape[2], per_group})});
  }
  const WindowAttributes window = TransposedWindow(node, spatial_rank, b.ExampleShape(x), shape);
  return {
      ChannelsFirst(b, b.Op(kTransposeConv, WithBias(node, {x, filter}), window), spatial_rank)};
}

template <OpCode op>
Ids Pool(Builder& b, NodeReader& node) {
  const int spatial_rank = SpatialRank(b, node.Input(0));
  if (!node.Has("kernel_shape")) Refuse(InvalidFile("the attribute 'kernel_shape' is missing"));
  WindowAttributes window = WindowOf(node, spatial_rank);
  window.size = PairOf(node, "kernel_shape", spatial_rank, 1);
  window.ceil_mode = node.Flag("ceil_mode");
  const bool same = window.padding == Padding::kSame || window.padding == Padding::kSameLower;
  if (same && window.dilation != Pair{1, 1}) {
    Refuse(
        Unsupported("runtimes disagree on how to pad a dilated pool to SAME; export it with pads"));
  }
  if (op == kAveragePool) window.count_padding = node.Flag("count_include_pad");
  if (op == kMaxPool) node.Disregard("storage_order");  // Of the indices, which we do not make.
  return {ChannelsFirst(b, b.Op(op, {ChannelsLast(b, node.Input(0))}, window), spatial_rank)};
}

// Overlap and add. Column l of x [N,C taps,L] holds a block, which goes to the window's stop l in
// an image [N,C,...].
Ids Col2Im(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int spatial_rank = static_cast<int>(b.ExampleShape(node.Input(1)).size());
  if (b.Rank(x) != 3 || spatial_rank < 1 || spatial_rank > 2)
    Refuse(Unsupported("only 1-D and 2-D images from an input of rank 3 are supported"));
  const WindowAttributes window = WindowOf(node, spatial_rank);
  const Ids sizes = b.Ops(kUnpack, {b.Cast(node.Input(1), DType::kInt64)}, spatial_rank);
  const Ids taps = b.Ops(kUnpack, {b.Cast(node.Input(2), DType::kInt64)}, spatial_rank);
  TensorId places = b.Long(0);  // [taps...,stops...], in the padded image as a vector.
  Ids padded;
  Int64s crops(2 * (2 + spatial_rank));
  for (int i = 0; i < spatial_rank; ++i) {
    const int side = 2 - spatial_rank + i;
    const TensorId stride = b.Long(window.stride[side]);
    const TensorId dilation = b.Long(window.dilation[side]);
    const TensorId size =
        b.Op(kAdd, {sizes[i], b.Long(window.pad_before[side] + window.pad_after[side])});
    const TensorId room =
        b.Op(kSub, {size, b.Op(kMul, {b.Op(kSub, {taps[i], b.Long(1)}), dilation})});
    const TensorId within =
        b.Rearrange(b.Op(kMul, {b.Iota(taps[i]), dilation}), AlongAxis(2 * spatial_rank, i));
    const TensorId stops =
        b.Rearrange(b.Op(kRange, {b.Long(0), room, stride}), AlongAxis(spatial_rank, i));
    places = b.Op(kAdd, {b.Op(kMul, {places, size}), b.Op(kAdd, {within, stops})});
    padded.push_back(b.Unsqueeze(size, 0));
    crops[2 + i] = -window.pad_before[side];
    crops[4 + spatial_rank + i] = -window.pad_after[side];
  }
  const TensorId image = b.Concat(padded);
  const auto product = [&](TensorId dims) {
    return b.Op(kReduceProd, {dims, b.Ints({0})}, ReduceAttributes{true});
  };
  const TensorId block = product(b.Cast(node.Input(2), DType::kInt64));
  const TensorId blocks =
      b.Op(kReshape, {x, b.Concat({b.Dims(x, 0, 1), b.Longs({-1}), block, b.Dims(x, 2, 3)})});
  const TensorId planes = b.Dims(blocks, 0, 2);
  const TensorId sums =
      b.Op(kScatterAdd, {b.Op(kFill, {b.Concat({product(image), planes}), b.Scalar(0)}),
                         b.Op(kReshape, {places, b.Concat({block, b.Longs({-1, 1})})}),
                         b.Rearrange(blocks, {2, 3, 0, 1})});
  const TensorId y = b.Op(kReshape, {b.Rearrange(sums, {1, 2, 0}), b.Concat({planes, image})});
  return {window.padding == Padding::kExplicit ? node.Call("Pad", {y, b.Longs(crops)}) : y};
}

constexpr Translation kWindowTranslations[] = {
    {"AveragePool", 1, &Pool<kAveragePool>}, {"Col2Im", 3, &Col2Im},          {"Conv", 3, &Conv},
    {"ConvTranspose", 3, &ConvTranspose},    {"MaxPool", 1, &Pool<kMaxPool>},
};

}  // namespace

std::span<const Translation> WindowTranslations() { return kWindowTranslations; }

}  // namespace rondo::onnx
