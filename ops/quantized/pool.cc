// AVERAGE_POOL_2D and MAX_POOL_2D on codes.

#include "ops/quantized/images.h"
#include "ops/quantized/table.h"
#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#include "ops/op_code.h"
#include "ops/quantized/weights.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

struct Pool {
  Images images;
  bool averages;
  CodeFormat from;
  Multiplier ratio;  // 1 in any file that a converter wrote.
  Sink sink;
  int stops_at_once;
  int sums_buffer;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) {
    const auto attributes = node.attributes<WindowAttributes>();
    return !attributes.count_padding &&
           std::int64_t{attributes.size[0]} * attributes.size[1] <= kSafeCodes;
  }

  Status Prepare(PrepareContext& context) {
    RONDO_TRY(images.Prepare(context, context.attributes<WindowAttributes>().size));
    averages = context.op() == OpCode::kAveragePool;
    const Codes x = Codes::Of(context.input(0));
    from = x.format();
    ratio = Multiplier::Of(static_cast<double>(x.scale) / sink.Prepare(context).scale);
    const std::int64_t calls = TryTakeAllCalls(context) ? context.max_calls() : 1;
    const std::size_t bytes = images.channels * sizeof(std::int32_t);
    stops_at_once = RowsAtOnce(context, calls * images.batch * images.window.stops(),
                               static_cast<std::int64_t>(bytes));
    sums_buffer = context.AddBuffer(BufferKind::kScratch, SaturatingMultiply(bytes, stops_at_once));
    return {};
  }
#endif  // RONDO_COMPILER

  void Reduce(kernels::CodeWindows windows) const {
    if (!averages) return kernels::MaxOfWindows(windows);
    windows.format.zero = 0;  // An average rounds away from code 0, not from the zero point.
    kernels::SumWindows(windows);
    const int terms = windows.tap_rows * windows.tap_columns;
    const std::int32_t zero = from.zero;
    for (std::int32_t& sum : std::span(windows.sums, windows.stops * windows.channels))
      sum = terms == 0 ? 0 : (sum + (sum > 0 ? terms : -terms) / 2) / terms - zero;
  }

  static void Forward(Frame& frame) {
    const Pool& pool = frame.params<Pool>();
    const Images& images = pool.images;
    const int total = images.batch * images.window.stops() * frame.calls();
    auto* sums = frame.buffer<std::int32_t>(pool.sums_buffer);
    for (int first = 0; first < total; first += pool.stops_at_once) {
      const int count = std::min(pool.stops_at_once, total - first);
      images.ForEachRun(first, first + count, [&](const StopRun& run) {
        pool.Reduce(images.WindowsOf(run, pool.from, frame.input<void>(0),
                                     sums + (run.first - first) * images.channels));
      });
      StoreSteps(sums, count * images.channels, pool.ratio, pool.sink.range, frame.output<void>(0),
                 first * images.channels);
    }
    pool.sink.Finish(frame, total * images.channels);
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Pool);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
