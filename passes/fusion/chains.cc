// Steps that hand their state on and have the same weights are one layer, wherever their nodes lie.

#include <algorithm>
#include <map>
#include <set>

#include "ops/traits.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/rearrange.h"
#include "passes/fusion/step.h"

namespace rondo::fusion {
namespace {

// In the order in which they are taken.
using Chain = std::vector<Step>;

class ChainFinder {
 public:
  ChainFinder(Editor& editor, StepMatcher& matcher, Forms& forms)
      : editor_(editor), matcher_(matcher), forms_(forms) {}

  // Each chain is followed back from its last step.
  std::vector<Chain> Run() {
    const std::vector<Node>& nodes = editor_.nodes(0);
    for (const Node& node : nodes) {
      if (node.output(0) == kNone) continue;
      std::vector<Step> steps = matcher_.Match(node.outputs[0]);
      if (!steps.empty()) unclaimed_[node.outputs[0]] = std::move(steps);
      if (matcher_.near_miss() != nullptr) near_misses_.emplace_back(&node, matcher_.near_miss());
    }
    std::vector<Chain> chains;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      auto readings = unclaimed_.extract(node->output(0));
      if (readings.empty()) continue;
      if (Chain chain = EndingIn(readings.mapped()); !chain.empty())
        chains.push_back(std::move(chain));
    }
    return chains;
  }

  // The steps of a layer all miss alike, so the first that stays speaks for the rest.
  void NoteNearMiss() {
    if (near_misses_.empty()) return;
    const std::vector<bool> needed = *editor_.Preview();
    const auto miss =
        std::find_if(near_misses_.begin(), near_misses_.end(),
                     [&](const auto& entry) { return needed[entry.first->outputs[0]]; });
    if (miss != near_misses_.end()) editor_.Note(*miss->first, miss->second);
  }

 private:
  bool Continues(const Step& step, const Step& earlier) {
    return earlier.IsNextState(matcher_.WholeSource(step.state.source)) &&
           earlier.frame == step.frame && earlier.masking.has_value() == step.masking.has_value() &&
           IsSameCell(editor_, earlier.cell, step.cell) &&
           (step.cell.op != OpCode::kLstm ||
            (earlier.next_cell_state() != kNone &&
             matcher_.WholeSource(step.cell_state.source) == earlier.next_cell_state()));
  }

  std::optional<Step> ClaimStepBefore(const Step& step) {
    const TensorId state = matcher_.WholeSource(step.state.source);
    const TensorId output = state == kNone ? kNone : matcher_.Unmasked(state);
    if (output == kNone || claimed_.contains(output)) return std::nullopt;
    std::optional<Step> found;
    if (const auto readings = unclaimed_.find(output); readings != unclaimed_.end()) {
      for (const Step& earlier : readings->second) {
        if (!found && Continues(step, earlier)) found = earlier;
      }
    }
    if (!found) found = matcher_.MatchFirst(step.cell, output);
    if (!found || !Continues(step, *found)) return std::nullopt;
    unclaimed_.erase(output);
    claimed_.insert(output);
    return found;
  }

  // Tracing an output that joins all steps takes as long as the chain is, so it is done once.
  TensorId SourceOfOutput(int index) {
    const auto [entry, is_new] = output_sources_.try_emplace(index);
    if (is_new) entry->second = matcher_.WholeSource(editor_.graph().main().outputs[index]);
    return entry->second;
  }

  // Which input of the model the step's state is, or kNone. Variables come last.
  int InputOf(const Step& step) const {
    const std::vector<TensorId>& inputs = editor_.graph().main().inputs;
    const auto input = std::find(inputs.begin(), inputs.end(), step.state.source.tensor);
    return input == inputs.end() ? kNone : static_cast<int>(input - inputs.begin());
  }

  // The same, but only if the next state goes back to the caller in that input's shape.
  int ReturnedInputOf(const Step& step) {
    const int input = InputOf(step);
    const Block& main = editor_.graph().main();
    for (int i = 0; input != kNone && i < std::ssize(main.outputs); ++i) {
      if (editor_.layout(main.outputs[i]) == editor_.layout(main.inputs[input]) &&
          step.IsNextState(SourceOfOutput(i))) {
        return input;
      }
    }
    return kNone;
  }

  // A lone step reads two ways if x is as wide as the state. The state is what goes round, and of
  // two such inputs the later. Failing that it is zeros, which no x is, or else an input.
  const Step& ChooseReading(const Step& a, const Step& b) {
    if (ReturnedInputOf(a) != ReturnedInputOf(b))
      return ReturnedInputOf(a) > ReturnedInputOf(b) ? a : b;
    for (const auto& [step, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      if (matcher_.IsZero(step->state) && (InputOf(*other) == kNone || forms_.AdmitLater()))
        return *step;
    }
    return InputOf(a) == kNone && InputOf(b) != kNone ? b : a;
  }

  Chain EndingIn(const std::vector<Step>& readings) {
    for (const Step& last : readings) {
      Chain chain = {last};
      while (std::optional<Step> earlier = ClaimStepBefore(chain.back()))
        chain.push_back(*std::move(earlier));
      std::reverse(chain.begin(), chain.end());
      if (chain.size() > 1) return chain;
    }
    const Step& step = ChooseReading(readings.front(), readings.back());
    // One step of a simple RNN is two dense layers and a sum, unless its state goes round.
    const bool dense = step.cell.op == OpCode::kRnn &&
                       (ReturnedInputOf(step) == kNone ||
                        step.cell.attributes.candidate.kind == ActivationKind::kLinear);
    return dense ? Chain() : Chain{step};
  }

  Editor& editor_;
  StepMatcher& matcher_;
  Forms& forms_;
  std::map<TensorId, std::vector<Step>> unclaimed_;
  std::set<TensorId> claimed_;
  std::map<int, TensorId> output_sources_;
  std::vector<std::pair<const Node*, const char*>> near_misses_;
};

class ChainFuser {
 public:
  ChainFuser(Editor& editor, Tracer& tracer, StepMatcher& matcher)
      : editor_(editor),
        tracer_(tracer),
        matcher_(matcher),
        store_(editor, tracer),
        marks_(editor.facts().size()) {}

  // One node for each stretch of steps whose inputs do not depend on its own outputs, as those of a
  // decoder do. The nodes share their weights.
  bool Fuse(const Chain& chain, bool step_by_step) {
    replacements_.clear();
    for (std::span<const Step> rest = chain; !rest.empty();) {
      const std::size_t count = step_by_step ? 1 : CountIndependent(rest);
      if (!Emit(chain.back().cell, rest.first(count))) return false;
      rest = rest.subspan(count);
    }
    for (const auto& [original, replacement] : replacements_) {
      if (replacement == kNone) return false;
    }
    for (const auto& [original, replacement] : replacements_)
      editor_.Replace(original, replacement);
    return true;
  }

 private:
  std::size_t CountIndependent(std::span<const Step> steps) {
    const int mark = ++last_mark_;
    const auto marked = [&](TensorId id) { return id != kNone && marks_[id] == mark; };
    const Node* node = editor_.writer(steps[0].output);
    for (std::size_t t = 1; t < steps.size(); ++t) {
      marks_[steps[t - 1].output] = mark;
      if (steps[t - 1].cell_output != kNone) marks_[steps[t - 1].cell_output] = mark;
      for (; node < editor_.writer(steps[t].output); ++node) {
        if (std::none_of(node->inputs.begin(), node->inputs.end(), marked)) continue;
        for (const TensorId id : node->outputs) {
          if (id != kNone) marks_[id] = mark;
        }
      }
      if (marked(steps[t].x.source.tensor) ||
          (steps[t].masking && marked(steps[t].masking->mask.source.tensor))) {
        return t;
      }
    }
    return steps.size();
  }

  // The rows one after another, as [T, row...].
  TensorId Stack(const std::vector<const Operand*>& rows, const Layout& row) {
    const Layout layout{WithAxis(row.shape, 0, static_cast<int>(rows.size())),
                        row.dynamic_axes << 1};
    Elements all{rows[0]->read.tensor};
    for (const Operand* operand : rows) {
      if (operand->read.tensor != all.tensor) all.tensor = kNone;
      all.indices.insert(all.indices.end(), operand->read.indices.begin(),
                         operand->read.indices.end());
    }
    if (all.tensor != kNone) return Materialize(editor_, tracer_, all, layout);
    std::vector<TensorId> parts;
    for (const Operand* operand : rows) {
      parts.push_back(Materialize(editor_, tracer_, operand->read, row));
      if (parts.back() == kNone) return kNone;
    }
    return editor_.Describe(editor_.Op(OpCode::kPack, std::move(parts)), layout);
  }

  void Replace(TensorId original, TensorId value) {
    replacements_.emplace_back(original, Reshape(editor_, value, editor_.layout(original)));
  }

  bool Emit(const Cell& cell, std::span<const Step> steps) {
    const Step& first = steps.front();
    const Step& last = steps.back();
    editor_.EmitAt(*editor_.writer(last.output));
    RecurrentOperands operands;
    std::vector<const Operand*> xs;
    std::vector<const Operand*> masks;
    bool zeroes = false;  // Whether a masked step gives zeros where its state is not zero.
    for (const Step& step : steps) {
      xs.push_back(&step.x);
      if (!step.masking) continue;
      masks.push_back(&step.masking->mask);
      zeroes |= !step.masking->zeroed.empty() && !matcher_.IsZero(step.state);
    }
    const int batch = first.frame.shape[0];
    operands.x = Stack(xs, {{batch, cell.features()}, first.frame.dynamic_axes});
    if (first.masking) operands.mask = Stack(masks, {{batch}, first.frame.dynamic_axes});
    if (operands.x == kNone || (first.masking && operands.mask == kNone)) return false;
    for (const auto& [state, operand] : {std::pair(&first.state, &operands.state),
                                         std::pair(&first.cell_state, &operands.cell_state)}) {
      if (matcher_.IsZero(*state)) continue;
      *operand = Materialize(editor_, tracer_, state->read, first.frame);
      if (*operand == kNone) return false;
    }
    const bool rows_hold = first.masking && !zeroes && operands.state == kNone;
    if (rows_hold) operands.masked_output = MaskedOutput::kPrevious;

    const std::vector<TensorId> outputs = EmitRecurrent(editor_, store_, cell, operands);
    const std::vector<TensorId> rows = editor_.Ops(
        OpCode::kUnpack, {outputs[RecurrentOutput::kSequence]}, static_cast<int>(steps.size()));
    std::vector<TensorId> previous;  // The SELECTs that the row before replaced.
    for (std::size_t t = 0; t < steps.size(); ++t) {
      // Behind a mask's SELECTs, what a row holds at a masked step is never seen.
      Replace(steps[t].output, editor_.Describe(rows[t], first.frame));
      if (!first.masking) continue;
      const Masking& masking = *steps[t].masking;
      std::vector<TensorId> equal = rows_hold ? masking.held : masking.zeroed;
      for (const TensorId id : masking.others) {
        const TensorId other = editor_.writer(id)->inputs[2];
        if (rows_hold && std::count(previous.begin(), previous.end(), other) > 0)
          equal.push_back(id);
      }
      for (const TensorId id : equal) Replace(id, rows[t]);
      previous = std::move(equal);
    }
    if (first.masking && !rows_hold) {
      for (const TensorId id : last.masking->held) Replace(id, outputs[RecurrentOutput::kState]);
    }
    if (last.next_cell_state() != kNone)
      Replace(last.next_cell_state(), outputs[RecurrentOutput::kCell]);
    return true;
  }

  Editor& editor_;
  Tracer& tracer_;
  StepMatcher& matcher_;
  WeightStore store_;
  std::vector<std::pair<TensorId, TensorId>> replacements_;
  std::vector<int> marks_;
  int last_mark_ = 0;
};

// A product that outlives its step would keep a second copy of the weights, which training would
// then move apart from the first.
bool KeepsAProduct(const Chain& chain, const std::vector<bool>& needed) {
  return std::any_of(chain.begin(), chain.end(), [&](const Step& step) {
    return std::any_of(step.products.begin(), step.products.end(),
                       [&](TensorId id) { return needed[id]; });
  });
}

// So would a step that has the chain's weights but did not match.
bool SharesWeights(const Chain& chain, const std::set<TensorId>& applied) {
  const std::vector<Gate>& gates = chain.back().cell.gates;
  return std::any_of(gates.begin(), gates.end(), [&](const Gate& gate) {
    return applied.contains(gate.recurrent_weights.tensor);
  });
}

// The weights of the products that stay.
std::set<TensorId> AppliedWeights(const Editor& editor, const std::vector<bool>& needed) {
  std::set<TensorId> weights;
  for (const Node& node : editor.nodes(0)) {
    const bool product = IsMatrixProduct(node.op);
    if (product && node.output(0) != kNone && needed[node.outputs[0]])
      weights.insert(node.inputs[1]);
  }
  return weights;
}

}  // namespace

void FuseChains(Editor& editor, Forms& forms) {
  Tracer tracer(editor);
  StepMatcher matcher(editor, tracer, forms);
  ChainFinder finder(editor, matcher, forms);
  std::vector<Chain> chains = finder.Run();
  ChainFuser fuser(editor, tracer, matcher);
  const auto give_up = [&](const Chain& chain, const char* reason) {
    editor.Note(*editor.writer(chain.back().output), reason);
    return true;
  };
  constexpr int kAttempts = 4;
  bool step_by_step = false;
  for (int attempt = 0; attempt < kAttempts && !chains.empty(); ++attempt) {
    std::erase_if(chains, [&](const Chain& chain) {
      return !fuser.Fuse(chain, step_by_step) &&
             give_up(chain, "the operands of its recurrent steps have a layout that the op lacks");
    });
    // Two layers that feed each other make a cycle, though neither does by itself.
    const std::optional<std::vector<bool>> needed = editor.Preview();
    step_by_step |= !needed;
    const std::set<TensorId> applied =
        needed ? AppliedWeights(editor, *needed) : std::set<TensorId>();
    const auto leaks = [&](const Chain& chain) {
      if (KeepsAProduct(chain, *needed))
        return give_up(chain, "other nodes read the gates or cell states of its recurrent steps");
      return SharesWeights(chain, applied) &&
             give_up(chain, "nodes that are no such step apply its weights too");
    };
    if (needed && std::erase_if(chains, leaks) == 0) break;
    editor.Discard();
  }
  finder.NoteNearMiss();
}

}  // namespace rondo::fusion
