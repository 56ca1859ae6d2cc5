#include "engine/trials.h"

#include <algorithm>

#include "base/built_ops.h"

namespace rondo {
namespace {

using Shapes = std::vector<Shape>;

// An axis grows to this size at least, and to 16 times the example's.
constexpr int kLargeSize = 4096;

Status VisitAll(Specializer& specializer, const Graph& graph) {
  RONDO_TRY(specializer.Start());
  for (const Node& node : graph.main().nodes) RONDO_TRY(specializer.Visit(node));
  for (const TensorId id : graph.main().outputs) {
    if (specializer.Find(id) == nullptr)
      return InvalidFile("output '%s' is never written", graph.tensors[id].name.c_str());
  }
  return {};
}

void Describe(Tensor& tensor, const Tensor& found) {
  tensor.type = found.type;
  tensor.shape = found.shape;
  tensor.dynamic_axes = 0;
  tensor.data = found.data;
  tensor.storage = found.is_constant() ? Storage::kFolded : Storage::kComputed;
  if (tensor.quantization == nullptr) tensor.quantization = found.quantization;
  // A file may declare codes where its op gives reals or truth values.
  if (!MayHoldCodes(found.type)) tensor.quantization = nullptr;
}

// Files say little about which dynamic axes must be equal. These are the readings to try, from the
// freest on.
enum class Reading { kByName, kByPosition, kStepsFirst, kBySize, kAllAlike };

struct InputAxis {
  int input;
  int axis;
};

class TrialRunner {
 public:
  TrialRunner(const Graph& graph, OpSet ops, Arms arms)
      : graph_(graph), ops_(ops), arms_(arms), seen_(graph.tensors.size()) {
    trials_.example = std::vector(graph.tensors);  // Less flash than a copying assignment.
    trials_.varies = std::vector<bool>(seen_.size());
    trials_.rank_varies = std::vector<bool>(seen_.size());
    for (int i = 0; i < std::ssize(graph.main().inputs); ++i) {
      shapes_.push_back(input(i).shape);
      for (int axis = 0; axis < input(i).shape.rank(); ++axis) {
        if (input(i).is_dynamic(axis)) dynamic_.push_back({i, axis});
      }
    }
  }

  Result<Trials> Run() && {
    RONDO_TRY(Try(shapes_, kFoldAllowance));
    for (const Reading reading : {Reading::kByName, Reading::kByPosition, Reading::kStepsFirst,
                                  Reading::kBySize, Reading::kAllAlike}) {
      for (const InputAxis& leader : dynamic_) {
        if (shapes_[leader.input][leader.axis] == SizeOf(leader)) Vary(reading, leader);
      }
    }
    trials_.distinct = std::move(shapes_);
    if constexpr (kHasBranches || kHasLoops) {
      for (std::size_t id = 0; id < seen_.size(); ++id) trials_.example[id].unchecked = !seen_[id];
    }
    return std::move(trials_);
  }

 private:
  const Tensor& input(int index) const { return graph_.tensors[graph_.main().inputs[index]]; }
  int SizeOf(const InputAxis& at) const { return input(at.input).shape[at.axis]; }

  std::string_view NameOf(const InputAxis& at) const {
    if (at.input >= std::ssize(graph_.file.inputs)) return {};
    const std::vector<std::string>& names = graph_.file.inputs[at.input].dim_names;
    return at.axis < std::ssize(names) ? names[at.axis] : std::string_view();
  }

  bool GoTogether(Reading reading, const InputAxis& a, const InputAxis& b) const {
    // Beside [steps,batch,features], a state [batch,units] follows the second axis.
    const auto position = [&](const InputAxis& at) {
      const bool is_state = at.input > 0 && input(at.input).dynamic_axes == 1;
      return reading == Reading::kStepsFirst && is_state ? 1 : at.axis;
    };
    if (reading == Reading::kByName && !(NameOf(a).empty() && NameOf(b).empty()))
      return NameOf(a) == NameOf(b);
    if (reading == Reading::kBySize) return SizeOf(a) == SizeOf(b);
    return reading == Reading::kAllAlike || position(a) == position(b);
  }

  // Tries other sizes for the axes that go with `leader`, and leaves them at one if there is any.
  void Vary(Reading reading, const InputAxis& leader) {
    const std::int64_t example = std::max(SizeOf(leader), 1);
    // A multiple keeps whatever divides the example.
    constexpr int kFactors[] = {3, 5, 7, 11, 13};
    const int factor = kFactors[varied_ % std::size(kFactors)];
    const auto resized = [&](std::int64_t size) {
      Shapes shapes = shapes_;
      for (const InputAxis& at : dynamic_) {
        if (!GoTogether(reading, leader, at)) continue;
        const std::int64_t own = std::max(SizeOf(at), 1);
        // Firmware tries the multiple alone, and so needs no 64-bit division.
        const std::int64_t scaled = RONDO_CONVERSION ? own * size / example : own * factor;
        shapes[at.input][at.axis] =
            static_cast<int>(std::clamp<std::int64_t>(scaled, 1, kMaxElements));
      }
      return shapes;
    };
    const auto admits = [&](std::int64_t size) {
      Shapes shapes = resized(size);
      if (std::count(refused_.begin(), refused_.end(), shapes) > 0) return false;
      if (Try(shapes, kTrialAllowance).ok()) return true;
      refused_.push_back(std::move(shapes));
      return false;
    };

    std::int64_t size = example * factor;
    if (!admits(size)) size = example;
    if constexpr (RONDO_CONVERSION) {
      // The last size that the graph admits on the way from the example to `end`.
      const auto furthest = [&](std::int64_t end) {
        if (end == example || admits(end)) return end;
        std::int64_t good = example;
        while (std::abs(end - good) > 1) {
          const std::int64_t middle = end > 4 * good ? 2 * good : (good + end) / 2;
          (admits(middle) ? good : end) = middle;
        }
        return good;
      };
      const std::int64_t least = furthest(1);
      const std::int64_t largest = furthest(example * std::max<int>(kLargeSize / example, 16));
      if (largest > example + 1) admits(example + 1);
      // A size of 1 may be admitted only because it broadcasts.
      if (size == example) size = largest > example ? largest : least > 1 ? least : example;
      // A smaller axis that only rounding has kept at its size may be what limits the others. They
      // then do not go together, and are left to a later reading.
      const Shapes moved = resized(size);
      for (const InputAxis& at : dynamic_) {
        if (GoTogether(reading, leader, at) && moved[at.input][at.axis] == SizeOf(at)) return;
      }
    }
    if (size == example) return;
    shapes_ = resized(size);
    ++varied_;
  }

  // Specialises the graph, and notes what differs from before.
  Status Try(const Shapes& shapes, std::size_t allowance) {
    Specializer specializer(graph_, ops_,
                            {.input_shapes = shapes,
                             .carry_variables = true,
                             .visit_untaken_arms = kHasBranches && arms_ == Arms::kAll,
                             .fold_allowance = allowance});
    RONDO_TRY(VisitAll(specializer, graph_));
    Trials::Admitted& admitted = trials_.admitted.emplace_back(Trials::Admitted{shapes});
    for (const TensorId id : graph_.main().outputs)
      admitted.outputs.push_back(specializer.Find(id)->shape);
    for (TensorId id = 0; id < std::ssize(seen_); ++id) {
      const Tensor* found = specializer.Find(id);
      if (found == nullptr || graph_.tensors[id].is_constant()) continue;
      if (seen_[id]) {
        Compare(id, *found);
      } else {  // An arm of a branch may not be reached at the example's sizes.
        seen_[id] = true;
        Describe(trials_.example[id], *found);
      }
    }
    return {};
  }

  void Compare(TensorId id, const Tensor& found) {
    Tensor& first = trials_.example[id];
    if (found.shape.rank() != first.shape.rank()) trials_.rank_varies[id] = true;
    for (int axis = 0; axis < first.shape.rank(); ++axis) {
      if (trials_.rank_varies[id] || found.shape[axis] != first.shape[axis])
        first.dynamic_axes |= 1U << axis;
    }
    const auto ours = first.data.view();
    const auto theirs = found.data.view();
    const bool unequal = found.is_constant() && ours.data() != theirs.data() &&
                         !std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end());
    if (unequal || found.shape != first.shape) trials_.varies[id] = true;
  }

  const Graph& graph_;
  OpSet ops_;
  Arms arms_;
  std::vector<InputAxis> dynamic_;
  Shapes shapes_;   // With the axes that have been varied so far at their new sizes.
  int varied_ = 0;  // Counts those groups of axes.
  std::vector<Shapes> refused_;
  std::vector<bool> seen_;
  Trials trials_;
};

}  // namespace

Result<Trials> RunTrials(const Graph& graph, OpSet ops, Arms arms) {
  return TrialRunner(graph, ops, arms).Run();
}

Result<std::vector<Tensor>> TensorsAt(const Graph& graph, OpSet ops, Shapes shapes,
                                      std::size_t fold_allowance) {
  Specializer specializer(graph, ops,
                          {.input_shapes = std::move(shapes),
                           .carry_variables = true,
                           .fold_allowance = fold_allowance});
  RONDO_TRY(VisitAll(specializer, graph));
  std::vector<Tensor> tensors = graph.tensors;
  for (TensorId id = 0; id < std::ssize(tensors); ++id) {
    const Tensor* found = specializer.Find(id);
    if (found != nullptr && !tensors[id].is_constant()) Describe(tensors[id], *found);
  }
  return tensors;
}

}  // namespace rondo
