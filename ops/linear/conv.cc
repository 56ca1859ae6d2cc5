// CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV.
//
// One tap of the filter is a matrix that maps a run of x's positions to a run of y's. Summing those
// products gives the transposed convolution and all gradients without any scratch memory. The other
// forwards have faster ways: one product of gathered patches, or the depthwise kernel.

#include <algorithm>

#include "base/shape_math.h"
#include "kernels/depthwise.h"
#include "kernels/layout.h"
#include "kernels/matmul.h"
#include "kernels/vector.h"
#include "ops/common/loop_nest.h"
#include "ops/common/validate.h"
#include "ops/common/window.h"
#include "ops/define_op.h"
#include "ops/linear/narrow_weights.h"
#include "ops/quantized/input_rounding.h"

namespace rondo {
namespace {

enum : int { kImages, kFilter, kChannelBias };

enum class Method : std::uint8_t { kPointwise, kPatches, kDepthwise, kTransposed };

#if RONDO_COMPILER
// Patches are gathered for about this many elements at a time, to stay in the first-level cache.
constexpr int kPatchElements = 4096;
// But for enough rows that the product reuses what it loads of the filter.
constexpr int kLeastPatches = 12;
#endif  // RONDO_COMPILER

// Each packed matrix starts a cache line.
constexpr int kLineFloats = 16;

struct ConvParams {
  Window window;
  int batch;
  int in;  // Channels.
  int out;
  int groups;
  int group_in;
  int group_out;
  // Strides in the filter. That of a group's input channel is 1.
  int out_stride;
  int tap_stride;
  Method method;
  bool transposed;
  int patch_rows;
  int patches = -1;
  kernels::Packing packing;
  int packed = -1;
  // At most one of these two, for a filter of float16 or int8.
  NarrowWeights narrow;
  WidenedWeights widened;
  InputRounding rounding;
  int rounded = -1;  // The images of a hybrid layer.

  // The filter as right-hand sides: one per group, or for kTransposed one per group and tap.
  int matrices_per_group() const { return method == Method::kTransposed ? window.taps() : 1; }
  int depth() const { return window.taps() / matrices_per_group() * group_in; }
  std::size_t packed_stride() const { return RoundUp(packing.size, kLineFloats); }
  int FilterOffset(int group, int tap) const {
    return group * group_out * out_stride + tap * tap_stride;
  }
};

#if RONDO_COMPILER
Result<ConvParams> ConvParamsOf(const NodeView& node) {
  const Shape& x = node.input(kImages).shape;
  const Shape& filter = node.input(kFilter).shape;
  const bool depthwise = node.op() == OpCode::kDepthwiseConv;
  ConvParams params = {.batch = x[0], .in = x[3], .out = filter[depthwise ? 3 : 0]};
  params.group_in = filter[depthwise ? 0 : 3];
  if (filter.size() == 0 || params.in == 0 || (depthwise && params.group_in != 1) ||
      params.in % params.group_in != 0 || params.out % (params.in / params.group_in) != 0) {
    return InvalidFile("a filter of shape %s does not suit an input of %d channels",
                       filter.ToString().c_str(), params.in);
  }
  RONDO_ASSIGN(params.window, SlidingWindowOf(node, {filter[1], filter[2]}));
  params.groups = params.in / params.group_in;
  params.group_out = params.out / params.groups;
  params.out_stride = depthwise ? 1 : params.window.taps() * params.group_in;
  params.tap_stride = depthwise ? params.out : params.group_in;
  params.transposed = node.op() == OpCode::kTransposeConv;
  params.method = depthwise && params.group_out == 1 ? Method::kDepthwise
                  : params.window.is_pointwise()     ? Method::kPointwise
                  : params.transposed                ? Method::kTransposed
                                                     : Method::kPatches;
  return params;
}
#endif  // RONDO_COMPILER

// `count` positions of x and of y that one tap joins. Offsets and steps count elements.
struct TapRun {
  int tap;
  int count;
  std::ptrdiff_t x;
  std::ptrdiff_t x_step;
  std::ptrdiff_t y;
  std::ptrdiff_t y_step;
};

template <class Visit>
void ForEachTapRun(const ConvParams& params, int images, Visit visit) {
  const auto& [height, width] = params.window;
  const std::ptrdiff_t in = params.in;
  const std::ptrdiff_t out = params.out;
  if (params.window.is_pointwise())
    return visit({0, images * params.window.stops(), 0, in, 0, out});
  for (int tap = 0; tap < params.window.taps(); ++tap) {
    const int i = tap / width.taps;
    const int j = tap % width.taps;
    const IndexRange rows = height.StopsOf(i);
    const IndexRange columns = width.StopsOf(j);
    if (columns.size() == 0) continue;
    const int stride = columns.size() > 1 ? width.stride : 1;
    for (int image = 0; image < images; ++image) {
      for (int row = rows.begin; row < rows.end; ++row) {
        const int stop = (image * height.stops + row) * width.stops + columns.begin;
        const int pixel = (image * height.pixels + height.PixelAt(row, i)) * width.pixels +
                          width.PixelAt(columns.begin, j);
        visit(params.transposed
                  ? TapRun{tap, columns.size(), stop * in, in, pixel * out, stride * out}
                  : TapRun{tap, columns.size(), pixel * in, stride * in, stop * out, out});
      }
    }
  }
}

template <class T>
struct Conv {
  using Params = ConvParams;
  static constexpr bool kRounds = kHasNarrowKernels && std::is_same_v<T, float>;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode op) {
    return {.family = Family::kConvolution,
            .roles = {Role::kNoParameter, Role::kWeights, Role::kBias},
            .channels_last = op == OpCode::kDepthwiseConv,
            .activation_input = op == OpCode::kTransposeConv ? -1 : kChannelBias + 1};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    const Shape& filter = node.input(kFilter).shape;
    RONDO_ASSIGN(const Window window, SlidingWindowOf(node, {filter[1], filter[2]}));
    AxisMap map = AxisMap::Through(window, query.axis);
    if (node.op() == OpCode::kTransposeConv) {
      map.reach.reset();                                  // Its window slides over the output.
      map.fixes_size = node.has_input(kChannelBias + 1);  // The output's shape.
    }
    return map;
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2, context.op() == OpCode::kTransposeConv ? 2 : 1));
    for (const int i : {kImages, kChannelBias}) RONDO_TRY(context.ExpectType(i, DType::kFloat32));
    for (const int i : {kImages, kFilter}) RONDO_TRY(ExpectRank(context, i, 4, 4));
    RONDO_ASSIGN(const Params params, ConvParamsOf(context));
    RONDO_TRY(ExpectWeights(context, kFilter, context.op() == OpCode::kDepthwiseConv ? 3 : 0));
    RONDO_TRY(ExpectElements(context, kChannelBias, params.out));
    const auto size = params.transposed ? &WindowAxis::pixels : &WindowAxis::stops;
    return context.SetOutput(
        0, DType::kFloat32,
        {params.batch, params.window.height.*size, params.window.width.*size, params.out});
  }

  static Work WorkOf(const NodeView& node) {
    const Tensor& stops = node.op() == OpCode::kTransposeConv ? node.input(0) : node.output(0);
    const Tensor& filter = node.input(1);
    // However few its channels, a tap takes a vector.
    const Work each = ElementsOf(filter) + kElementWork * filter.shape[1] * filter.shape[2];
    return WorkWithProducts(node, ElementsOf(stops) / std::max(stops.shape[3], 1) * each);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    if (context.output(0).shape.size() == 0) return {};
    RONDO_ASSIGN(params, ConvParamsOf(context));
    // Runs go along the width, so a convolution in one dimension should too.
    Window& window = params.window;
    if (window.width.pixels == 1 && window.width.is_pointwise())
      std::swap(window.height, window.width);
    if (context.needs_gradient(kFilter)) context.KeepInput(kImages);
    if (context.needs_gradient(kImages)) context.KeepInput(kFilter);
    const bool all_calls =
        !context.per_call(kFilter) && !context.per_call(kChannelBias) && TryTakeAllCalls(context);
    params.rounding = context.attributes<WindowAttributes>().input_rounding;
    if (kRounds && params.rounding != InputRounding::kExact) {
      params.rounded = context.AddBuffer(BufferKind::kScratch,
                                         SaturatingMultiply(context.input(kImages).byte_size(),
                                                            all_calls ? context.max_calls() : 1));
    }
    // A narrow product pads its outputs to two vectors, which small groups would not repay.
    const bool depthwise = context.op() == OpCode::kDepthwiseConv;
    const bool in_parts = params.groups * params.matrices_per_group() > 1;
    if (depthwise || (in_parts && params.group_out < context.target().lanes))
      params.widened = WidenedWeights::Plan<T>(context, kFilter, depthwise);
    if (params.method == Method::kDepthwise) return {};

    int rows = (all_calls ? context.max_calls() : 1) * params.batch * window.stops();
    if (params.method == Method::kTransposed) rows = window.width.stops;
    if (params.method == Method::kPatches) {
      const int fitting = kPatchElements / params.depth() / kLeastPatches * kLeastPatches;
      rows = params.patch_rows = std::min(rows, std::max(fitting, kLeastPatches));
      params.patches = context.AddBuffer(BufferKind::kScratch,
                                         SaturatingMultiply(rows * sizeof(T), params.depth()));
    }
    if (params.widened) return {};
    params.narrow = NarrowWeights::Plan<T>(context, kFilter, 0, params.out,
                                           {params.groups, params.matrices_per_group()});
    if (context.packs_weights() && !context.per_call(kFilter) && !params.narrow) {
      params.packing =
          kernels::ChoosePacking<T>(rows, params.group_out, params.depth(), context.target());
    }
    if (params.packing) {
      const std::size_t matrices = params.groups * params.matrices_per_group();
      params.packed = context.AddBuffer(
          BufferKind::kPacked, SaturatingMultiply(params.packed_stride(), matrices * sizeof(T)));
    }
    return {};
  }
#endif  // RONDO_COMPILER

  static const T* Filter(const Params& params, const Frame& frame) {
    return params.widened ? frame.buffer<T>(params.widened.buffer) : frame.input<T>(kFilter);
  }

  // [depth, group_out], as the file has it.
  static kernels::Matrix<T> Weights(const Params& params, const Frame& frame, int group, int tap) {
    return {Filter(params, frame) + params.FilterOffset(group, tap),
            params.group_in == 1 ? params.tap_stride : 1, params.out_stride};
  }

  static T* PackedWeights(const Params& params, const Frame& frame, int group, int tap) {
    return frame.buffer<T>(params.packed) +
           (group * params.matrices_per_group() + tap) * params.packed_stride();
  }

  static void Pack(Frame& frame) {
    const auto& params = frame.params<Params>();
    if (params.narrow) return params.narrow.Fill(frame);
    for (int group = 0; group < params.groups; ++group) {
      for (int tap = 0; tap < params.matrices_per_group(); ++tap) {
        kernels::Pack<T>(params.packing, params.group_out, params.depth(),
                         Weights(params, frame, group, tap),
                         PackedWeights(params, frame, group, tap));
      }
    }
  }

  // A group's columns of y = those of the addend + a times the group's weights.
  static void Apply(const Frame& frame, int group, int tap, int rows, const kernels::Matrix<T>& a,
                    kernels::Rows<T> y, kernels::Rows<const T> addend) {
    const auto& params = frame.params<Params>();
    const int column = group * params.group_out;
    if (params.narrow) {
      const kernels::Product<T> product = {rows, params.group_out,  params.depth(),        a,
                                           {},   y.From(0, column), addend.From(0, column)};
      return params.narrow.Apply(frame, product, {group, tap});
    }
    kernels::MatMul<T>({.rows = rows,
                        .columns = params.group_out,
                        .depth = params.depth(),
                        .a = a,
                        .b = params.packing
                                 ? kernels::Matrix<T>{PackedWeights(params, frame, group, tap)}
                                 : Weights(params, frame, group, tap),
                        .c = y.From(0, column),
                        .addend = addend.From(0, column),
                        .packing = params.packing});
  }

  static const T* Images(const Params& params, const Frame& frame) {
    return kRounds && params.rounded >= 0 ? frame.buffer<T>(params.rounded)
                                          : frame.input<T>(kImages);
  }

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int images = params.batch * frame.calls();
    params.widened.template Fill<T>(frame);
    if constexpr (kRounds) {
      for (int image = 0; params.rounded >= 0 && image < images; ++image) {
        const std::size_t size =
            params.in * (params.transposed ? params.window.stops() : params.window.pixels());
        quantized::RoundInput(params.rounding, {frame.input<T>(kImages) + image * size, size},
                              frame.buffer<T>(params.rounded) + image * size);
      }
    }
    if (params.method == Method::kDepthwise) return ForwardDepthwise(params, frame, images);
    if (params.method == Method::kTransposed) return ForwardTransposed(params, frame, images);
    for (int group = 0; group < params.groups; ++group) {
      if (params.method == Method::kPatches) {
        ForwardPatches(params, frame, images, group);
      } else {
        Apply(frame, group, 0, images * params.window.stops(),
              {Images(params, frame) + group * params.group_in, params.in},
              {frame.output<T>(0), params.out}, {frame.input<T>(kChannelBias), 0});
      }
    }
  }

  // Writes a row [taps, group_in] for each of the stops `columns` in one row of an image.
  static void GatherPatches(const Params& params, const T* image, int row, IndexRange columns,
                            kernels::Rows<T> patches) {
    const auto& [height, width] = params.window;
    const int channels = params.group_in;
    const IndexRange tap_rows = height.TapsAt(row);
    // The taps of a row are adjacent in x, unless a dilation or other groups lie between them.
    const bool adjacent = width.dilation == 1 && params.groups == 1;
    for (int column = columns.begin; column < columns.end;) {
      const IndexRange taps = width.TapsAt(column);
      const int stops = std::min(width.StopsLike(column), columns.end - column);
      const kernels::Rows<T> to = patches.From(column - columns.begin);
      if (tap_rows.size() < height.taps || taps.size() < width.taps) {
        std::fill_n(to.data, stops * to.stride, T{0});
      }
      const int together = adjacent ? taps.size() : 1;
      const std::ptrdiff_t stop_stride = stops > 1 ? width.stride * params.in : 0;
      for (int i = tap_rows.begin; i < tap_rows.end; ++i) {
        for (int j = taps.begin; j < taps.end; j += together) {
          const int pixel = height.PixelAt(row, i) * width.pixels + width.PixelAt(column, j);
          kernels::CopyMatrix<T>(stops, together * channels,
                                 {image + pixel * params.in, stop_stride},
                                 to.From(0, (i * width.taps + j) * channels));
        }
      }
      column += stops;
    }
  }

  static void ForwardPatches(const Params& params, const Frame& frame, int images, int group) {
    const auto& [height, width] = params.window;
    const kernels::Rows<T> patches = {frame.buffer<T>(params.patches), params.depth()};
    const kernels::Rows<T> y = {frame.output<T>(0), params.out};
    const int total = images * params.window.stops();
    for (int first = 0; first < total; first += params.patch_rows) {
      const int count = std::min(params.patch_rows, total - first);
      for (int done = 0; done < count;) {
        const int line = (first + done) / width.stops;
        const int column = (first + done) % width.stops;
        const int stops = std::min(width.stops - column, count - done);
        const T* image =
            Images(params, frame) + line / height.stops * params.window.pixels() * params.in;
        GatherPatches(params, image + group * params.group_in, line % height.stops,
                      {column, column + stops}, patches.From(done));
        done += stops;
      }
      Apply(frame, group, 0, count, {patches.data, patches.stride}, y.From(first),
            {frame.input<T>(kChannelBias), 0});
    }
  }

  static void ForwardDepthwise(const Params& params, const Frame& frame, int images) {
    const auto& [height, width] = params.window;
    const std::ptrdiff_t channels = params.in;
    // A stride that is never taken may be too large to compute.
    const auto stride = [&](int count, std::int64_t pixels) {
      return count > 1 ? static_cast<std::ptrdiff_t>(pixels * channels) : 0;
    };
    for (int line = 0; line < images * height.stops; ++line) {
      const int row = line % height.stops;
      const IndexRange rows = height.TapsAt(row);
      for (int column = 0; column < width.stops;) {
        const IndexRange columns = width.TapsAt(column);
        kernels::DepthwiseRun<T> run = {
            .stops = width.StopsLike(column),
            .channels = params.in,
            .x = Images(params, frame),
            .filter = Filter(params, frame),
            .filter_row_stride = width.taps * channels,
            .bias = frame.input<T>(kChannelBias),
            .y = frame.output<T>(0) + (line * width.stops + column) * channels};
        if (rows.size() > 0 && columns.size() > 0) {
          const int x_line = line / height.stops * height.pixels + height.PixelAt(row, rows.begin);
          run.tap_rows = rows.size();
          run.tap_columns = columns.size();
          run.x += (x_line * width.pixels + width.PixelAt(column, columns.begin)) * channels;
          run.stop_stride = stride(run.stops, width.stride);
          run.row_stride = stride(rows.size(), std::int64_t{height.dilation} * width.pixels);
          run.column_stride = stride(columns.size(), width.dilation);
          run.filter += (rows.begin * width.taps + columns.begin) * channels;
        }
        kernels::Depthwise(run);
        column += run.stops;
      }
    }
  }

  static void ForwardTransposed(const Params& params, const Frame& frame, int images) {
    const T* x = Images(params, frame);
    const T* bias = frame.input<T>(kChannelBias);
    T* y = frame.output<T>(0);
    const int pixels = images * params.window.pixels();
    if (bias != nullptr) {
      kernels::CopyMatrix<T>(pixels, params.out, {bias, 0}, {y, params.out});
    } else {
      std::fill_n(y, pixels * params.out, T{0});
    }
    ForEachTapRun(params, images, [&](const TapRun& run) {
      const kernels::Rows<T> sums = {y + run.y, run.y_step};
      for (int group = 0; group < params.groups; ++group) {
        Apply(frame, group, run.tap, run.count, {x + run.x + group * params.group_in, run.x_step},
              sums, sums);
      }
    });
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int images = params.batch * frame.calls();
    if (T* dbias = frame.input_gradient<T>(kChannelBias)) {
      const int positions = params.transposed ? params.window.pixels() : params.window.stops();
      kernels::AddColumnSums<T>(images * positions, params.out,
                                {frame.output_gradient<T>(0), params.out}, dbias);
    }
    ForEachTapRun(params, images, [&](const TapRun& run) {
      if (params.method == Method::kDepthwise) return BackwardDepthwise(params, frame, run);
      for (int group = 0; group < params.groups; ++group) BackwardGroup(params, frame, run, group);
    });
  }

  static void BackwardGroup(const Params& params, const Frame& frame, const TapRun& run,
                            int group) {
    const std::ptrdiff_t x_offset = run.x + group * params.group_in;
    const int filter_offset = params.FilterOffset(group, run.tap);
    const kernels::Matrix<T> dy = {frame.output_gradient<T>(0) + run.y + group * params.group_out,
                                   run.y_step};
    if (T* dx = frame.input_gradient<T>(kImages)) {
      const kernels::Rows<T> sums = {dx + x_offset, run.x_step};
      kernels::Product<T> product = {run.count, params.group_in, params.group_out, dy, {}, sums,
                                     sums};
      if (params.narrow) {
        params.narrow.ApplyBack(frame, product, group * params.group_out,
                                params.FilterOffset(0, run.tap));
      } else {
        product.b = {Filter(params, frame) + filter_offset, params.out_stride};
        kernels::MatMul(product);
      }
    }
    if (T* dfilter = frame.input_gradient<T>(kFilter)) {
      const kernels::Rows<T> sums = {dfilter + filter_offset, params.out_stride};
      kernels::MatMul<T>({params.group_out,
                          params.group_in,
                          run.count,
                          dy.Transposed(),
                          {frame.input<T>(kImages) + x_offset, run.x_step},
                          sums,
                          sums});
    }
  }

  static void BackwardDepthwise(const Params& params, const Frame& frame, const TapRun& run) {
    T* dx = frame.input_gradient<T>(kImages);
    T* dfilter = frame.input_gradient<T>(kFilter);
    const int tap = params.FilterOffset(0, run.tap);
    for (int i = 0; i < run.count; ++i) {
      const std::ptrdiff_t pixel = run.x + i * run.x_step;
      const T* dy = frame.output_gradient<T>(0) + run.y + i * run.y_step;
      if (dx != nullptr) {
        kernels::MultiplyAdd(dy, Filter(params, frame) + tap, dx + pixel, dx + pixel, params.in);
      }
      if (dfilter != nullptr) {
        kernels::MultiplyAdd(dy, frame.input<T>(kImages) + pixel, dfilter + tap, dfilter + tap,
                             params.in);
      }
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(Conv, Conv);
RONDO_DEFINE_OP(DepthwiseConv, Conv);
RONDO_DEFINE_OP(TransposeConv, Conv);

}  // namespace rondo
