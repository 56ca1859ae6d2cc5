#include "passes/axes/series.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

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

void AddOnce(std::vector<int>& nodes, int index) {
  if (nodes.empty() || nodes.back() != index) nodes.push_back(index);
}

// Where one input's series goes in one output of a node.
class SeriesStep {
 public:
  // `index` is that of the node in the main block, or of the scan that it is part of.
  SeriesStep(const Graph& graph, const Node& node, int index, int input, int output,
             SeriesTrace& trace)
      : trace_(trace),
        node_(node),
        view_(graph.tensors, node_),
        index_(index),
        nested_(&node != &graph.main().nodes[index]),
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
      const bool sums_up = y_[axis_] == 1 && map->reach->pad_before <= map->reach->pad_after;
      return Tiles(*map->reach) || sums_up ? To(axis_) : Broken(To(axis_));
    }
    if (map->kind == AxisMap::kLast) return {.broken_by = from_.broken_by};
    // A choice of positions, or a transposed convolution over them.
    if (KindOf(node_.op) == OpKind::kMove || (IsConvolution(node_.op) && axis_ < 3))
      return x_.rank() <= y_.rank() && y_[axis_] > 1 ? Broken(To(axis_)) : Series();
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
    if (y_[axis] != x_[axis_]) {
      const bool outermost = from_.stride * from_.size == StridesOf(x_)[axis_] * x_[axis_];
      series.stride = StridesOf(y_)[axis];
      series.size = outermost ? y_[axis] : 0;
    }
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
    if (moving < 0) return {.broken_by = from_.broken_by};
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
    // One in the body of a scan starts afresh in each row.
    if (!steps || !nested_) AddOnce(steps ? trace_.stepping : trace_.batching, index_);
    if (output_ == RecurrentOutput::kSequence) return To(steps ? time : 1 - time);
    return steps ? Series() : To(0);
  }

  SeriesTrace& trace_;
  const Node& node_;
  NodeView view_;
  int index_;
  bool nested_;
  int input_;
  int output_;
  Series from_;
  int axis_;
  Shape x_;
  Shape y_;
};

class SeriesFollower {
 public:
  SeriesFollower(const Graph& graph, const std::vector<bool>& continued, SeriesTrace& trace)
      : graph_(graph), continued_(continued), trace_(trace) {}

  void Run() {
    for (index_ = 0; index_ < std::ssize(graph_.main().nodes); ++index_)
      Visit(graph_.main().nodes[index_]);
  }

 private:
  void Visit(const Node& node) {
    if (IsScan(node.op)) return VisitScan(node);
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      const TensorId id = node.outputs[output];
      if (id == kNone || graph_.tensors[id].shape.size() == 0) continue;
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (node.inputs[input] == kNone) continue;
        // Beyond an op that the trace cannot follow, all that is known is that it is broken.
        Series found = {.broken_by = trace_.of[node.inputs[input]].broken_by};
        if (trace_.AxisIn(graph_, node.inputs[input]) >= 0)
          found = SeriesStep(graph_, node, index_, input, output, trace_).Follow();
        if (found.broken_by == index_ && id < std::ssize(continued_) && continued_[id])
          found.broken_by = -1;
        Merge(found, id);
      }
    }
  }

  void Merge(const Series& found, TensorId id) {
    if (id == kNone) return;
    Series& series = trace_.of[id];
    const int broken_by = series.broken_by >= 0 ? series.broken_by : found.broken_by;
    if (series.size == 0) series = found;
    series.broken_by = broken_by;
  }

  void VisitScan(const Node& node) {
    const auto scan = node.attributes.as<ScanAttributes>();
    Series rows;  // The series, if the scan steps along it.
    bool enters = false;
    int broken_by = -1;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Series& series = trace_.of[node.inputs[i]];
      const int axis = trace_.AxisIn(graph_, node.inputs[i]);
      const bool steps = axis == 0 && i >= scan.carried && i < scan.carried + scan.scanned;
      if (steps && rows.size == 0) rows = series;
      enters |= axis >= 0 && !steps;
      if (broken_by < 0) broken_by = series.broken_by;
    }
    if (rows.size > 0 && &node == &graph_.main().nodes[index_]) AddOnce(trace_.stepping, index_);
    // A body that sees the whole series, and does not just pass it on, may read any step of it.
    if (enters && (rows.size > 0 || !Enter(node)) && broken_by < 0) broken_by = index_;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const TensorId id = node.outputs[i];
      Series series;
      if (id != kNone && i >= scan.carried && rows.size > 0) {
        series = rows;
        series.size = RowCount(graph_, node);
        series.stride = StridesOf(graph_.tensors[id].shape)[0];
        if (series.stride == 0) series = {};
      }
      series.broken_by = broken_by;
      Merge(series, id);
    }
  }

  // Follows the series through the body, and returns whether it comes out again.
  bool Enter(const Node& node) {
    const int carried = node.attributes.as<ScanAttributes>().carried;
    const Block& body = graph_.blocks[node.blocks[0]];
    for (std::size_t i = 0; i < body.inputs.size(); ++i)
      Merge(trace_.of[node.inputs[i]], body.inputs[i]);
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Node& inner : body.nodes) Visit(inner);
      for (int i = 0; i < carried; ++i) {
        changed |= trace_.of[body.inputs[i]].size == 0 && trace_.of[body.outputs[i]].size > 0;
        Merge(trace_.of[body.outputs[i]], body.inputs[i]);
      }
    }
    bool comes_out = false;
    for (std::size_t i = 0; i < body.outputs.size(); ++i) {
      Merge(trace_.of[body.outputs[i]], node.outputs[i]);
      const int axis = trace_.AxisIn(graph_, body.outputs[i]);
      comes_out |= axis >= 0;
      // The last axis of a state holds its units.
      if (axis >= 0 && axis < graph_.tensors[body.outputs[i]].shape.rank() - 1)
        AddOnce(trace_.batching, index_);
    }
    return comes_out;
  }

  const Graph& graph_;
  const std::vector<bool>& continued_;
  SeriesTrace& trace_;
  int index_ = 0;  // Of the present node of the main block.
};

}  // namespace

int SeriesTrace::AxisIn(const Graph& graph, TensorId id) const {
  return of[id].size > 0 ? AxisHolding(graph.tensors[id].shape, of[id].stride, of[id].size) : -1;
}

bool SeriesTrace::RunsBackwards(const Node& node) const {
  if (!IsScan(node.op))
    return node.attributes.as<RecurrentAttributes>().reverse != of[node.inputs[0]].reversed;
  const auto scan = node.attributes.as<ScanAttributes>();
  const auto scanned = node.inputs.begin() + scan.carried;
  return std::any_of(scanned, scanned + scan.scanned, [&](TensorId id) {
    return of[id].size > 0 && of[id].reversed != scan.reverse;
  });
}

SeriesTrace FollowSeries(const Graph& graph, const std::vector<int>& input_axes,
                         const std::vector<bool>& continued) {
  SeriesTrace trace{std::vector<Series>(graph.tensors.size())};
  for (std::size_t i = 0; i < input_axes.size(); ++i) {
    const Shape& shape = graph.tensors[graph.main().inputs[i]].shape;
    if (input_axes[i] >= 0 && shape.size() > 0 && shape[input_axes[i]] > 1)
      trace.of[graph.main().inputs[i]] = {shape[input_axes[i]], StridesOf(shape)[input_axes[i]]};
  }
  SeriesFollower(graph, continued, trace).Run();
  return trace;
}

}  // namespace rondo
