#include "passes/stream/pace.h"

#include <cstdint>
#include <cstdlib>

#include "ops/quantized/codes.h"

namespace rondo {
namespace {

// How many windows fit into `pixels` and the padding before them. Below 0 for far too few.
int WindowsIn(const WindowAxis& window, int pixels) {
  const int room = pixels + window.pad_before - ExtentOf(window, 1);
  return (room >= 0 ? room : room - window.stride + 1) / window.stride + 1;
}

class Pacer {
 public:
  Pacer(const Graph& graph, const AxisTrace& trace)
      : graph_(graph), trace_(trace), paces_(trace.courses.size()) {}

  Result<std::vector<Pace>> Run(int steps) && {
    for (const TensorId id : graph_.main().inputs) {
      if (is_along(id)) paces_[id].steps = steps > 0 ? steps : trace_.courses[id].size;
    }
    for (index_ = 0; index_ < std::ssize(graph_.main().nodes); ++index_) RONDO_TRY(Visit());
    for (const TensorId id : graph_.main().outputs) RONDO_TRY(ExpectEven(paces_[id]));
    return std::move(paces_);
  }

 private:
  const Node& node() const { return graph_.main().nodes[index_]; }
  bool is_along(TensorId id) const {
    return id != kNone && trace_.courses[id].kind == Course::kAlong;
  }
  Status Refuse(const std::string& reason) const { return CannotStream(graph_, node(), reason); }

  Status Visit() {
    const Pace in = JointPace(paces_, node());
    if (in.steps == 0) return {};
    const bool steps = std::count(trace_.stepping.begin(), trace_.stepping.end(), index_) > 0;
    const TensorId x = node().inputs[SlidInput(paces_, node())];
    for (const TensorId id : node().inputs) {
      if (is_along(id) && paces_[id].steps != in.steps) return Refuse("joins steps of two rates");
      if (is_along(id) && paces_[id].lead != in.lead && IsScan(node().op) && !steps)
        return Refuse("has a subgraph that takes steps of two delays");
    }

    if (steps) {
      const bool masked =
          IsRecurrent(node().op) && (node().input(RecurrentInput::kMask) != kNone ||
                                     node().input(RecurrentInput::kLengths) != kNone);
      if (in.lead > 0 || (in.lead < 0 && masked)) return Uneven(in);
    }
    if (in.lead < 0 &&
        std::any_of(trace_.tables.begin(), trace_.tables.end(),
                    [&](const StepTable& table) { return table.counts && table.node == &node(); }))
      return Uneven(in);
    if (IsScan(node().op) && !steps) RONDO_TRY(EnterBody(node(), in, trace_.courses[x].size));
    has_total_ |= node().op == OpCode::kCumSum && trace_.windows[node().outputs[0]];
    for (const TensorId id : node().outputs) {
      if (id == kNone) continue;
      const Course& course = trace_.courses[id];
      if (course.kind == Course::kLost) RONDO_TRY(ExpectEven(in));
      if (course.kind == Course::kLost && has_total_ && KindOf(node().op) == OpKind::kElementwise)
        return Refuse("treats the steps of a running total by their place in the window");
      if (course.kind == Course::kLatest && in.tail != 0) return Uneven(in);
      if (course.kind != Course::kAlong) continue;
      const std::optional<WindowAxis>& window = trace_.windows[id];
      RONDO_ASSIGN(paces_[id], window ? Slide(in, *window, graph_.tensors[x])
                                      : Regroup(in, trace_.courses[x].size, course.size));
      const auto per_position =
          static_cast<std::int64_t>(graph_.tensors[id].shape.size()) / course.size;
      if (per_position * paces_[id].held() > kMaxElements) return TooLarge();
    }
    return {};
  }

  // All that has positions in a scan's body holds the same ones.
  Status EnterBody(const Node& scan, const Pace& in, int positions) {
    const auto enter = [&](const std::vector<TensorId>& ids) -> Status {
      for (const TensorId id : ids) {
        if (!is_along(id)) continue;
        RONDO_ASSIGN(paces_[id], Regroup(in, positions, trace_.courses[id].size));
      }
      return {};
    };
    const Block& body = graph_.blocks[scan.blocks[0]];
    RONDO_TRY(enter(body.inputs));
    for (const Node& inner : body.nodes) {
      if (IsScan(inner.op)) RONDO_TRY(EnterBody(inner, in, positions));
      RONDO_TRY(enter(inner.outputs));
    }
    return {};
  }

  Status TooLarge() const { return Refuse("would have too many elements in a call"); }
  Status ExpectEven(const Pace& pace) const { return pace.is_even() ? Status() : Uneven(pace); }

  Status Uneven(const Pace& pace) const {
    const Node& cause = graph_.main().nodes[pace.cause];
    if (pace.lead < 0) {
      return CannotStream(graph_, cause,
                          Format("looks %d of its steps ahead, and a call lacks them", -pace.lead));
    }
    if (pace.tail < 0)
      return CannotStream(graph_, cause, Format("cuts off the last %d of its steps", -pace.tail));
    return CannotStream(graph_, cause,
                        Format("leaves its steps padded by %d before and %d after, and nothing "
                               "cuts that off",
                               pace.lead, pace.tail));
  }

  // A reshape may cut each position into several, or gather several into a frame.
  Result<Pace> Regroup(Pace pace, int from, int to) const {
    for (int* count : {&pace.steps, &pace.lead, &pace.tail}) {
      const std::int64_t scaled = std::int64_t{*count} * to;
      if (std::abs(scaled / from) > kMaxElements) return TooLarge();
      if (scaled % from != 0 && count != &pace.steps) return Uneven(pace);
      if (scaled % from != 0) {
        return Refuse(Format("makes frames of %d steps, which does not divide the %d of a call",
                             from / to, pace.steps));
      }
      *count = static_cast<int>(scaled / from);
    }
    return pace;
  }

  Result<Pace> Slide(const Pace& in, const WindowAxis& window, const Tensor& x) const {
    RONDO_TRY(CheckStart(window, x));
    // What stands for the padding before the steps would come after positions that mean nothing.
    if (in.lead < 0 && (window.pad_before > 0 || node().op == OpCode::kTransposeConv))
      return Uneven(in);
    if (node().op == OpCode::kCumSum) return in;

    Pace out = {.cause = in.cause};
    if (node().op == OpCode::kTransposeConv) {
      if (in.tail < 0) return Uneven(in);
      if (std::int64_t{in.held()} * window.stride > kMaxElements) return TooLarge();
      out.steps = in.steps * window.stride;
      out.lead = in.lead * window.stride - window.pad_before;
      out.tail = window.pixels - ((window.stops - in.tail) * window.stride - window.pad_before);
    } else {
      if (in.steps % window.stride != 0) {
        return Refuse(
            Format("has a stride of %d, which does not divide the %d steps that a call "
                   "gives it",
                   window.stride, in.steps));
      }
      if (in.tail < 0 && ExtentOf(window, window.stops) - window.pad_before > window.pixels)
        return Uneven(in);
      out.steps = in.steps / window.stride;
      out.lead = WindowsIn(window, in.lead);
      out.tail = window.stops - WindowsIn(window, window.pixels - in.tail);
    }
    const int unwanted = std::max(std::min(out.lead, -out.tail), 0);
    out.lead -= unwanted;
    out.tail += unwanted;
    if (out.lead != in.lead || out.tail != in.tail) out.cause = index_;

    // A window without padding only starts late. But x[5:] of 8 steps may as well mean x[-3:].
    const bool starts_late = out.tail <= 0 && window.pad_before == 0;
    if (out.lead >= 0 || starts_late) return out;
    return Refuse(Format("looks %d of its steps ahead%s", -out.lead, Describe(window).c_str()));
  }

  bool HasOneEncoding() const {
    const auto& scales = graph_.tensors[node().outputs[0]].quantization;
    return std::all_of(node().inputs.begin(), node().inputs.end(), [&](TensorId id) {
      const auto& own = graph_.tensors[id].quantization;
      return own == nullptr || scales == nullptr || *own == *scales;
    });
  }

  // Whether a history can stand for what the node puts before the first step.
  Status CheckStart(const WindowAxis& window, const Tensor& x) const {
    if (node().op == OpCode::kConcat && !HasOneEncoding())
      return Refuse("joins steps of several scales");
    if (window.pad_before <= 0) return {};
    const Attributes& attributes = node().attributes;
    const bool codes = quantized::HoldsCodes(x);
    if (node().op == OpCode::kCumSum) {
      if (attributes.as<CumSumAttributes>().reverse) return Refuse("runs backwards in time");
    } else if (node().op == OpCode::kPad) {
      const PadMode mode = attributes.as<PadAttributes>().mode;
      if (mode != PadMode::kConstant && mode != PadMode::kEdge)
        return Refuse("looks ahead, to pad the first steps with a reflection of later ones");
      if (node().input(2) != kNone && !graph_.tensors[node().inputs[2]].is_constant())
        return Refuse("pads the steps with a value that is no constant");
    } else if (node().op == OpCode::kConcat) {
      for (int i = 0; i < SlidInput(paces_, node()); ++i) {
        if (!graph_.tensors[node().inputs[i]].is_constant())
          return Refuse("puts steps before those of a call that are no constants");
      }
    } else if (node().op == OpCode::kAveragePool) {
      if (!attributes.as<WindowAttributes>().count_padding &&
          (codes || window.dilation > 1 || window.pad_before >= window.taps))
        return Refuse(
            "averages fewer steps at the start, which a stream does only for adjacent reals");
    }
    return {};
  }

  const Graph& graph_;
  const AxisTrace& trace_;
  std::vector<Pace> paces_;
  int index_ = 0;           // Of the present node.
  bool has_total_ = false;  // Whether one of the nodes so far sums along time.
};

}  // namespace

Result<std::vector<Pace>> FindPaces(const Graph& graph, const AxisTrace& trace, int steps) {
  return Pacer(graph, trace).Run(steps);
}

Pace JointPace(const std::vector<Pace>& paces, const Node& node) {
  Pace joint;
  for (const TensorId id : node.inputs) {
    if (id == kNone || id >= std::ssize(paces) || paces[id].steps == 0) continue;
    const Pace& pace = paces[id];
    if (joint.steps == 0) joint = pace;
    if (pace.lead < joint.lead || pace.tail > joint.tail)
      joint.cause = std::max(joint.cause, pace.cause);
    joint.lead = std::min(joint.lead, pace.lead);
    joint.tail = std::max(joint.tail, pace.tail);
  }
  return joint;
}

int SlidInput(const std::vector<Pace>& paces, const Node& node) {
  int input = 0;
  while (node.inputs[input] == kNone || node.inputs[input] >= std::ssize(paces) ||
         paces[node.inputs[input]].steps == 0)
    ++input;
  return input;
}

}  // namespace rondo
