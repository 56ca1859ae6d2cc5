// CONV_2D, TRANSPOSE_CONV and DEPTHWISE_CONV_2D on codes.

#include <cstring>

#include "ops/quantized/images.h"
#include "ops/quantized/layer.h"
#if RONDO_COMPILER
#include "ops/op_code.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

// A dense layer per group, on the patch that each position of the output reads.
struct Conv {
  ProductLayer product;
  Images images;
  bool transposed;
  int group_in;
  int patches;  // No buffer if each pixel is its own patch.

  int positions() const {
    return images.batch * (transposed ? images.window.pixels() : images.window.stops());
  }

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return Layer::Suits(node, 0); }

  Status Prepare(PrepareContext& context) {
    const Shape& filter = context.input(Layer::kWeights).shape;
    RONDO_TRY(images.Prepare(context, {filter[1], filter[2]}));
    transposed = context.op() == OpCode::kTransposeConv;
    group_in = filter[3];
    const int groups = images.channels / group_in;
    const int depth = images.window.taps() * group_in;
    product.Prepare(context, groups, filter[0] / groups, depth,
                    std::int64_t{positions()} * Layer::TakeCalls(context));
    const std::size_t bytes =
        SaturatingMultiply(product.layer.x.BytesOf(depth), product.rows_at_once);
    patches = images.window.is_pointwise()
                  ? -1
                  : context.AddBuffer(BufferKind::kScratch, SaturatingAdd(bytes, kSlack));
    return {};
  }

  static void Pack(Frame& frame) { frame.params<Conv>().product.matrices.Pack(frame); }
#endif  // RONDO_COMPILER

  // Bytes after the patches, so that the last is read as quickly as the others.
  static constexpr int kSlack = 16;

  // Padding is the zero point, which for 16-bit codes is 0.
  void Clear(std::byte* to, std::ptrdiff_t count) const {
    const CodeFormat& format = product.layer.x;
    std::memset(to, format.zero, format.BytesOf(count * product.matrices.matrix.depth));
  }

  // `x` points to the group's first channel.
  void Gather(const std::byte* x, int first, int count, std::byte* to) const {
    const CodeFormat& format = product.layer.x;
    const WindowAxis& width = images.window.width;
    const std::ptrdiff_t depth = product.matrices.matrix.depth;
    // The taps of a row are adjacent in x, unless a dilation or other groups lie between them.
    const bool adjacent = images.column_stride == group_in;
    images.ForEachRun(first, first + count, [&](const StopRun& run) {
      std::byte* patch = format.At(to, (run.first - first) * depth);
      const IndexRange rows = run.tap_rows, columns = run.tap_columns;
      if (rows.size() * columns.size() < images.window.taps()) Clear(patch, run.count);
      const int together = adjacent ? columns.size() : 1;
      for (int i = 0; i < rows.size(); ++i) {
        for (int j = 0; j < columns.size(); j += together) {
          const int tap = (rows.begin + i) * width.taps + columns.begin + j;
          kernels::CopyShortRows(
              run.count, static_cast<int>(format.BytesOf(together * group_in)),
              format.At(x, run.source + i * images.row_stride + j * images.column_stride),
              format.BytesOf(images.stop_stride), format.At(patch, tap * group_in),
              format.BytesOf(depth));
        }
      }
    });
  }

  // The window slides over the output. A tap reaches every stride-th position of a row, from the
  // stops in turn.
  void GatherTransposed(const std::byte* x, int first, int count, std::byte* to) const {
    const CodeFormat& format = product.layer.x;
    const WindowAxis& height = images.window.height;
    const WindowAxis& width = images.window.width;
    const std::ptrdiff_t depth = product.matrices.matrix.depth;
    Clear(to, count);
    for (int line = first / width.pixels; line * width.pixels < first + count; ++line) {
      const int begin = std::max(first - line * width.pixels, 0);
      const int end = std::min(first + count - line * width.pixels, width.pixels);
      for (int i = 0; i < height.taps; ++i) {
        const int distance = line % height.pixels - height.PixelAt(0, i);
        const int row = distance / height.stride;
        if (distance < 0 || distance % height.stride != 0 || row >= height.stops) continue;
        const int x_line = line / height.pixels * height.stops + row;
        for (int j = 0; j < width.taps; ++j) {
          const IndexRange stops =
              StepsWithin(width.PixelAt(0, j) - begin, width.stride, width.stops, end - begin);
          if (stops.size() == 0) continue;
          const int position = line * width.pixels + width.PixelAt(stops.begin, j) - first;
          kernels::CopyShortRows(
              stops.size(), static_cast<int>(format.BytesOf(group_in)),
              format.At(x, (x_line * width.stops + stops.begin) * images.channels),
              format.BytesOf(images.channels),
              format.At(to, position * depth + (i * width.taps + j) * group_in),
              stops.size() > 1 ? format.BytesOf(width.stride * depth) : 0);
        }
      }
    }
  }

  static void Forward(Frame& frame) {
    const Conv& conv = frame.params<Conv>();
    const ProductLayer& product = conv.product;
    const CodeFormat& format = product.layer.x;
    const int total = conv.positions() * frame.calls();
    const int in = conv.images.channels;
    const int out = product.matrices.count * product.matrices.matrix.outputs;
    const std::ptrdiff_t depth = product.matrices.matrix.depth;
    const void* x = frame.input<void>(Layer::kX);
    auto* patches = frame.buffer<std::byte>(conv.patches);
    for (int first = 0; first < total; first += product.rows_at_once) {
      const int count = std::min(product.rows_at_once, total - first);
      for (int group = 0; group < product.matrices.count; ++group) {
        const std::byte* channel = format.At(x, group * conv.group_in);
        ProductLayer::Rows rows = {count};
        if (patches == nullptr) {
          rows = {count, format.At(channel, first * in), in, format.At(x, total * in)};
        } else {
          conv.transposed ? conv.GatherTransposed(channel, first, count, patches)
                          : conv.Gather(channel, first, count, patches);
          rows = {count, patches, depth, format.At(patches, count * depth) + kSlack};
        }
        product.Apply(frame, rows, product.matrices.In(frame, group), group, first * out);
      }
    }
    product.layer.sink.Finish(frame, total * out);
  }
};

struct Depthwise {
  Layer layer;
  Images images;
  int out;
  int stops_at_once;
  int sums_buffer;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) {
    const Shape& filter = node.input(Layer::kWeights).shape;
    const int spare_bits = node.input(Layer::kX).type == DType::kInt16 ? 0 : 7;
    return Layer::Suits(node, 3) && filter[1] * filter[2] <= kernels::kSafeTerms << spare_bits;
  }

  Status Prepare(PrepareContext& context) {
    const Shape& filter = context.input(Layer::kWeights).shape;
    RONDO_TRY(images.Prepare(context, {filter[1], filter[2]}));
    layer.Prepare(context);
    out = filter[3];
    const std::size_t bytes = out * sizeof(std::int32_t);
    stops_at_once = RowsAtOnce(
        context, std::int64_t{images.batch} * images.window.stops() * Layer::TakeCalls(context),
        static_cast<std::int64_t>(bytes));
    sums_buffer = context.AddBuffer(BufferKind::kScratch, SaturatingMultiply(bytes, stops_at_once));
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const Depthwise& op = frame.params<Depthwise>();
    const Images& images = op.images;
    const int total = images.batch * images.window.stops() * frame.calls();
    const int taps = images.window.width.taps;
    auto* sums = frame.buffer<std::int32_t>(op.sums_buffer);
    for (int first = 0; first < total; first += op.stops_at_once) {
      const int count = std::min(op.stops_at_once, total - first);
      images.ForEachRun(first, first + count, [&](const StopRun& run) {
        kernels::CodeWindows windows = images.WindowsOf(
            run, op.layer.x, frame.input<void>(Layer::kX), sums + (run.first - first) * op.out);
        windows.repeats = op.out / images.channels;
        windows.weight_format = op.layer.weights;
        windows.weights = frame.input<std::byte>(Layer::kWeights) +
                          (run.tap_rows.begin * taps + run.tap_columns.begin) * op.out;
        windows.weight_row_stride = taps * op.out;
        kernels::FilterWindows(windows);
      });
      op.layer.Store(frame, sums, op.out, {count, 0, op.out, first * op.out, op.out});
    }
    op.layer.sink.Finish(frame, total * op.out);
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Conv);
RONDO_DEFINE_INTEGER_OP(Depthwise);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
