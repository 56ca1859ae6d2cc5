#include "passes/axes/series.h"

#include <algorithm>

#include "ops/movement/view.h"
#include "ops/traits.h"
#include "passes/axes/axis.h"

namespace rondo {
namespace {

// Whether the windows cover the axis side by side, so that none reaches into the next call.
bool Tiles(const WindowAxis& window) {
  return window.pad_before == 0 && (window.taps - 1) * window.dilation < window.stride &&
         window.stops * window.stride == window.pixels;
}

// Where one input's series goes in one output of a node.
class SeriesStep {
 public:
  SeriesStep(const Graph& graph, int index, int input, int output, SeriesTrace& trace)
      : trace_(trace),
        node_(graph.main().nodes[index]),
        view_(graph.tensors, node_),
        index_(index),
        input_(input),
        output_(output),
        from_(trace.of[node_.inputs[input]]),
        axis_(trace.AxisIn(graph, node_.inputs[input])),
        x_(view_.input(input).shape),
        y_(view_.output(output).shape) {}

  Series Follow() {
    if (KindOf(node_.op) == OpKind::kElementwise) return To(axis_ + y_.rank() - x_.rank());
    if (KindOf(node_.op) == OpKind::kView) return ThroughView();
    if (IsRecurrent(node_.op)) return ThroughRecurrent();
    const AxisRule rule = AxisRuleOf(node_.op);
    if (rule == nullptr) return Broken({});
    if (!TraitsOf(node_.op).has_data(input_)) return {};
    const Result<AxisMap> map = rule(view_, {input_, axis_, from_.stride});
    if (!map.ok()) return Broken({});
    if (map->kind == AxisMap::kKept) {
      Series kept = from_;
      kept.stride = map->stride;
      return map->stride > 0              ? kept
             : y_[map->axis] == x_[axis_] ? To(map->axis)
                                          : Broken(To(map->axis));
    }
    if (map->reach) {
      trace_.windowed = true;
      return Tiles(*map->reach) || y_[axis_] == 1 ? To(axis_) : Broken(To(axis_));
    }
    // A choice of positions, or a transposed convolution over them.
    if (KindOf(node_.op) == OpKind::kMove || (IsConvolution(node_.op) && axis_ < 3))
      return x_.rank() == y_.rank() && y_[axis_] > 1 ? Broken(To(axis_)) : Series();
    // What is left sums the series up, and may then scale it by that, as a normalisation does.
    return x_ == y_ && TraitsOf(node_.op).family == Family::kOther ? from_ : Series();
  }

 private:
  Series Broken(Series series) const {
    series.broken_by = from_.broken_by >= 0 ? from_.broken_by : index_;
    return series;
  }

  // The input's axis has become this one of the output, whose size may differ.
  Series To(int axis) const {
    Series series = from_;
    series.stride = StridesOf(y_)[axis] * (from_.stride / StridesOf(x_)[axis_]);
    if (y_[axis] != x_[axis_]) series.size = x_[axis_] == from_.size ? y_[axis] : 0;
    return series.size > 1 ? series : Series();
  }

  Series ThroughView() const {
    const View view = (*ViewsOf(view_))[output_];
    if (IsReshape(view, x_)) {
      if (AxisHolding(y_, from_.stride, from_.size) >= 0) return from_;
      // Samples that are cut into frames go on as the frames.
      const Shape strides = StridesOf(y_);
      for (int axis = 0; axis < y_.rank(); ++axis) {
        if (y_[axis] > 1 && strides[axis] * y_[axis] == from_.stride * from_.size)
          return {y_[axis], strides[axis], from_.reversed, from_.broken_by};
      }
      return Broken({});
    }
    const int moving = MovingAlong(view, x_, axis_);
    if (moving < 0) return {};
    Series series = To(moving);
    series.reversed ^= view.strides[moving] < 0;
    const int step = std::abs(view.strides[moving]) / StridesOf(x_)[axis_];
    return y_[moving] * step == x_[axis_] ? series : Broken(series);
  }

  Series ThroughRecurrent() {
    const int time = TimeAxisOf(node_);
    const bool has_steps = input_ == RecurrentInput::kX || input_ == RecurrentInput::kMask;
    const bool steps = has_steps && axis_ == time;
    if (!steps && axis_ != (has_steps ? 1 - time : 0)) return {};
    std::vector<int>& nodes = steps ? trace_.stepping : trace_.batching;
    if (nodes.empty() || nodes.back() != index_) nodes.push_back(index_);
    if (output_ == RecurrentOutput::kSequence) return To(steps ? time : 1 - time);
    return steps ? Series() : To(0);
  }

  SeriesTrace& trace_;
  const Node& node_;
  NodeView view_;
  int index_;
  int input_;
  int output_;
  Series from_;
  int axis_;
  Shape x_;
  Shape y_;
};

}  // namespace

int SeriesTrace::AxisIn(const Graph& graph, TensorId id) const {
  return of[id].size > 0 ? AxisHolding(graph.tensors[id].shape, of[id].stride, of[id].size) : -1;
}

bool SeriesTrace::RunsBackwards(const Node& recurrent) const {
  return recurrent.attributes.as<RecurrentAttributes>().reverse != of[recurrent.inputs[0]].reversed;
}

SeriesTrace FollowSeries(const Graph& graph, const std::vector<int>& input_axes) {
  SeriesTrace trace{std::vector<Series>(graph.tensors.size())};
  for (std::size_t i = 0; i < input_axes.size(); ++i) {
    const Shape& shape = graph.tensors[graph.main().inputs[i]].shape;
    if (input_axes[i] >= 0 && shape.size() > 0 && shape[input_axes[i]] > 1)
      trace.of[graph.main().inputs[i]] = {shape[input_axes[i]], StridesOf(shape)[input_axes[i]]};
  }
  for (int index = 0; index < std::ssize(graph.main().nodes); ++index) {
    const Node& node = graph.main().nodes[index];
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      const TensorId id = node.outputs[output];
      if (id == kNone || graph.tensors[id].shape.size() == 0) continue;
      Series& series = trace.of[id];
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (node.inputs[input] == kNone) continue;
        // Beyond an op that the trace cannot follow, all that is known is that it is broken.
        Series found = {.broken_by = trace.of[node.inputs[input]].broken_by};
        if (trace.AxisIn(graph, node.inputs[input]) >= 0)
          found = SeriesStep(graph, index, input, output, trace).Follow();
        const int broken_by = series.broken_by >= 0 ? series.broken_by : found.broken_by;
        if (series.size == 0) series = found;
        series.broken_by = broken_by;
      }
    }
  }
  return trace;
}

}  // namespace rondo
