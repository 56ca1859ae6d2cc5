// The one matcher for a step of a GRU, simple RNN or LSTM, in a loop's body or unrolled.

#ifndef RONDO_PASSES_FUSION_STEP_H_
#define RONDO_PASSES_FUSION_STEP_H_

#include <optional>
#include <vector>

#include "passes/fusion/affine.h"

namespace rondo::fusion {

// Elements as a node reads them, and where they come from.
struct Operand {
  Elements read;
  Elements source;
};

// The SELECTs that pass a step's result on only for the samples whose mask is set.
struct Masking {
  Operand mask;                  // [B]
  std::vector<TensorId> zeroed;  // Give zeros for the other samples.
  std::vector<TensorId> held;    // Give the state that the step began with.
  std::vector<TensorId> others;  // Give something else.
  TensorId held_cell = kNone;
};

struct Step {
  Cell cell;
  Layout frame;  // [B,H]
  Operand x;     // [B,F]
  // Without a tensor in a first step from which the exporter has folded the zero state away.
  Operand state;
  Operand cell_state;
  TensorId output = kNone;
  TensorId cell_output = kNone;
  std::optional<Masking> masking;
  std::vector<TensorId> products;  // The outputs of its matrix products.

  // Whether the tensor is what the next step should take as its state.
  bool IsNextState(TensorId id) const;
  TensorId next_cell_state() const { return masking ? masking->held_cell : cell_output; }
};

class StepMatcher {
 public:
  StepMatcher(const Editor& editor, Tracer& tracer, Forms& forms);

  // The steps whose result is `output`. Nothing within a step of an RNN or LSTM tells x from a
  // state of the same size, so there may be two.
  std::vector<Step> Match(TensorId output);
  // Why the last Match found nothing, if it came close. Else null.
  const char* near_miss() const { return near_miss_; }

  // `output` as a step of this cell from a zero state, without the work that zeros make needless.
  std::optional<Step> MatchFirst(const Cell& cell, TensorId output);

  // The tensor that these elements are the whole of, past nodes that change nothing, or kNone.
  TensorId WholeSource(const Elements& elements);
  TensorId WholeSource(TensorId id);
  // For a SELECT that may be a mask, the tensor that it takes where the mask is set. Else `id`.
  TensorId Unmasked(TensorId id);
  bool IsZero(const Operand& state);

 private:
  // h' = gate * activation(cell state)
  struct LstmOutput {
    Polynomial gate;
    Activation activation;
    TensorId cell_state;
  };
  // s' = forget * previous + fresh
  struct CellUpdate {
    Operand previous;
    Polynomial forget;
    Polynomial fresh;
    bool later_form = false;  // See Forms.
  };

  std::optional<Step> StartStep(OpCode op, TensorId output) const;
  std::optional<Step> MatchGru(TensorId output, const Polynomial& value, AffineReader& reader);
  std::optional<Step> MatchGruGates(Step step, AtomId update, const Polynomial& candidate,
                                    AffineReader& reader);
  std::vector<LstmOutput> ReadLstmOutput(TensorId output);
  std::vector<CellUpdate> ReadCellUpdates(TensorId id, const Polynomial& cell);
  std::vector<Step> MatchLstm(TensorId output, AffineReader& reader);
  std::vector<Step> MatchSums(const Step& start, const std::vector<Polynomial>& sums,
                              AffineReader& reader);
  int IndexOf(const Affine& affine, const Elements& source);
  bool AddGate(Step& step, const Affine& affine, int state_index);
  Polynomial WithoutZeros(const Polynomial& value);
  bool MatchFirstGru(Step& step, const Polynomial& value, AffineReader& reader);
  bool MatchFirstLstm(Step& step, AffineReader& reader);
  bool MatchFirstGate(Step& step, int gate, const std::optional<Polynomial>& sum,
                      AffineReader& reader);
  std::optional<Operand> MaskOf(const Node& select, TensorId taken, const Layout& frame);
  void FindMasking(Step& step);
  std::nullopt_t Miss(const char* reason);

  const Editor& editor_;
  Tracer& tracer_;
  Forms& forms_;
  Algebra algebra_;
  std::vector<bool> mixes_;  // Whether a tensor joins two products, as a step's result does.
  const char* near_miss_ = nullptr;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_STEP_H_
