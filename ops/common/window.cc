#include "ops/common/window.h"

#include "ops/common/element.h"
#include "ops/common/validate.h"

#if RONDO_COMPILER
namespace rondo {
namespace {

constexpr int kOutputShapeInput = 3;

bool Within(std::int64_t value, std::int64_t lowest) {
  return value >= lowest && value <= kMaxElements;
}

int ExtentOf(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

// Pads so that there is a stop for every `stride` pixels, and returns their number.
int PadToSame(WindowAxis& axis, Padding padding) {
  const int stops = (axis.pixels + axis.stride - 1) / axis.stride;
  const int total = std::max((stops - 1) * axis.stride + ExtentOf(axis) - axis.pixels, 0);
  axis.pad_before = padding == Padding::kSame ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
  return stops;
}

bool IsSame(Padding padding) { return padding == Padding::kSame || padding == Padding::kSameLower; }

Status CountStops(WindowAxis& axis, const WindowAttributes& attributes) {
  if (IsSame(attributes.padding)) {
    axis.stops = PadToSame(axis, attributes.padding);
    return {};
  }
  const int padded = axis.pixels + axis.pad_before + axis.pad_after;
  const int room = padded - ExtentOf(axis) + (attributes.ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) {
    return InvalidFile("a window of %d does not fit into a padded input of %d", ExtentOf(axis),
                       padded);
  }
  axis.stops = room / axis.stride + 1;
  // A window may hang over the edge, but must start before it.
  if (attributes.ceil_mode && axis.PixelAt(axis.stops - 1, 0) >= axis.pixels) --axis.stops;
  return {};
}

// `stated` is the output's size, or null to derive it.
Status CountPixels(WindowAxis& axis, Padding padding, const std::int64_t* stated) {
  const std::int64_t span = std::int64_t{axis.stops} * axis.stride;
  std::int64_t pixels = span - axis.stride + ExtentOf(axis) - axis.pad_before - axis.pad_after;
  if (IsSame(padding)) pixels = span;
  if (stated != nullptr) pixels = *stated;
  if (!Within(span, 0) || !Within(pixels, 0)) {
    return InvalidFile("the output would have an axis of %d", SaturateToInt(pixels));
  }
  axis.pixels = static_cast<int>(pixels);
  if (IsSame(padding)) PadToSame(axis, padding);
  return {};
}

}  // namespace

Result<Window> SlidingWindowOf(const NodeView& node, std::array<int, 2> taps) {
  const auto attributes = node.attributes<WindowAttributes>();
  const bool transposed = node.op() == OpCode::kTransposeConv;
  const bool explicit_padding = attributes.padding == Padding::kExplicit;
  std::vector<std::int64_t> stated;
  if (transposed && node.has_input(kOutputShapeInput)) {
    if (explicit_padding) return InvalidFile("has both explicit padding and an output shape");
    RONDO_ASSIGN(stated, CountedInts(node, kOutputShapeInput, 4));
    if (stated[0] != node.input(0).shape[0] || stated[3] != node.input(1).shape[0]) {
      return InvalidFile("the output shape has a batch of %d and %d channels, expected %d and %d",
                         SaturateToInt(stated[0]), SaturateToInt(stated[3]), node.input(0).shape[0],
                         node.input(1).shape[0]);
    }
  }
  Window window;
  for (int i = 0; i < 2; ++i) {
    WindowAxis& axis = i == 0 ? window.height : window.width;
    const int size = node.input(0).shape[i + 1];
    axis = {size,
            size,
            taps[i],
            attributes.stride[i],
            attributes.dilation[i],
            explicit_padding ? attributes.pad_before[i] : 0,
            explicit_padding ? attributes.pad_after[i] : 0};
    if (!Within(axis.taps, 1) || !Within(axis.stride, 1) || !Within(axis.dilation, 1) ||
        !Within(std::int64_t{axis.taps} * axis.dilation, 1)) {
      return InvalidFile("cannot slide a window of %d with stride %d and dilation %d", axis.taps,
                         axis.stride, axis.dilation);
    }
    if (!Within(axis.pad_before, -kMaxElements) || !Within(axis.pad_after, -kMaxElements)) {
      return InvalidFile("cannot pad by %d and %d", axis.pad_before, axis.pad_after);
    }
    RONDO_TRY(transposed
                  ? CountPixels(axis, attributes.padding, stated.empty() ? nullptr : &stated[i + 1])
                  : CountStops(axis, attributes));
  }
  return window;
}

}  // namespace rondo
#endif  // RONDO_COMPILER
