#include "tests/passes/odd_cells.h"

#include <algorithm>

#include "tests/passes/spellings.h"
#include "tests/support/control.h"

namespace rondo::testing {
namespace {

using enum OpCode;

class OddSpeller {
 public:
  OddSpeller(const OddLayer& layer, TestGraph& g, TensorId x, TensorId mask)
      : layer_(layer), g_(g), x_(x), mask_(mask) {
    const float limit = WeightLimit(layer.features + layer.units);
    input_weights_ = g.Weights({2 * layer.units, layer.features}, -limit, limit);
    bias_ = g.Weights({2 * layer.units});
    recurrent_weights_ = g.Weights({2 * layer.units, layer.units}, -limit, limit);
    scale_ = g.Weights({2 * layer.units}, 0.5, 1.5);
    shift_ = g.Weights({2 * layer.units});
    if (layer.form == OddLayer::kHoisted) x_ = g.Op(kDense, {x, input_weights_});
  }

  Ids Spell(TensorId state) {
    const bool folds = layer_.form == OddLayer::kFoldedZeroes && state == kNone && mask_ == kNone;
    const TensorId zeros = folds ? kNone : Zeros({Size(1)});
    Ids states = {state == kNone ? zeros : state};
    if (layer_.cell >= OddLayer::kTwoStates) states.push_back(zeros);
    return layer_.is_loop() ? AsLoop(states) : AsChain(states);
  }

 private:
  TensorId Size(int axis) { return g_.Op(kGather, {g_.Op(kShape, {x_}), g_.Int(axis)}); }
  TensorId Zeros(Ids sizes) {
    sizes.push_back(g_.Int(layer_.units));
    return g_.Op(kFill, {g_.Op(kPack, sizes), g_.Float(0)});
  }
  TensorId Stored(TensorId id) {
    return layer_.copy_weights ? g_.Constant(g_.graph().tensors[id]) : id;
  }

  // Takes the states on, and returns the output. A state of kNone is zeros that were folded away.
  TensorId Step(Emitter& e, TensorId x, TensorId mask, Ids& states) {
    const auto times = [&](TensorId a, TensorId b) { return b == kNone ? b : e.Op(kMul, {a, b}); };
    const auto plus = [&](TensorId a, TensorId b) { return a == kNone ? b : e.Op(kAdd, {a, b}); };
    const Ids before = states;
    if (layer_.form != OddLayer::kHoisted) x = e.Op(kDense, {x, Stored(input_weights_)});
    TensorId sums = e.Op(kAdd, {x, bias_});
    if (layer_.cell == OddLayer::kNormGru) {
      const int size = 2 * layer_.units;
      const TensorId product = states[0] == kNone
                                   ? e.Constant(MakeConstant({1, size}, std::vector<float>(size)))
                                   : e.Op(kDense, {states[0], Stored(recurrent_weights_)});
      sums = plus(sums, e.Op(kLayerNorm, {product, scale_, shift_}, NormAttributes{-1, 0.5F}));
    }
    const Ids halves = e.Ops(kSplit, {sums}, 2, AxisAttributes{1});
    const TensorId gate = e.Op(kLogistic, {halves[0]});
    const TensorId kept = times(gate, states[0]);
    TensorId fresh = e.Op(kSin, {halves[1]});
    if (layer_.cell == OddLayer::kTokenShift) {
      const TensorId mixed = plus(times(gate, states[1]), fresh);
      states[1] = std::exchange(fresh, mixed);
    }
    states[0] = plus(kept, times(e.Op(kSub, {e.Float(1), gate}), fresh));
    if (layer_.cell == OddLayer::kTwoStates) {
      const TensorId weight = times(gate, states[1]);
      states[1] = plus(weight, e.Op(kSquare, {gate}));
    }
    for (std::size_t i = 0; i < states.size() && mask != kNone; ++i)
      states[i] = e.Op(kSelect, {mask, states[i], before[i]});
    if (layer_.cell != OddLayer::kTwoStates) return states[0];
    return e.Op(kDiv, {states[0], plus(states[1], e.Float(1))});
  }

  Ids AsChain(Ids states) {
    const Ids xs = layer_.form == OddLayer::kHoisted ? g_.Ops(kUnpack, {x_}, layer_.steps) : Ids();
    Ids rows(layer_.steps);
    for (int step = 0; step < layer_.steps; ++step) {
      const int t = layer_.backwards ? layer_.steps - 1 - step : step;
      const TensorId x = xs.empty() ? g_.Op(kGather, {x_, g_.Int(t)}) : xs[t];
      const TensorId mask = mask_ == kNone ? kNone : g_.Op(kGather, {mask_, g_.Int(t)});
      rows[t] = g_.ExpandDims(Step(g_, x, mask, states), 0);
    }
    return {g_.Op(kConcat, rows), states[0]};
  }

  TensorId Row(Emitter& e, TensorId all, TensorId t) const {
    if (layer_.form != OddLayer::kSlicingLoop) return e.Op(kGather, {all, t});
    const TensorId zero = e.Int(0);
    const TensorId begin = e.Op(kPack, {t, zero, zero});
    const TensorId end = e.Op(kPack, {e.Op(kAdd, {t, e.Int(1)}), zero, zero});
    return e.Op(kStridedSlice, {all, begin, end, e.Ints({1, 1, 1})},
                StridedSliceAttributes{6, 6, 0, 0, 1});
  }

  Ids AsLoop(const Ids& states) {
    enum { kTime, kSteps, kRows, kX, kMask, kStates };
    const bool lists = layer_.form == OddLayer::kListLoop;
    const TensorId steps = Size(0);
    Ids values = {layer_.backwards ? g_.Op(kSub, {steps, g_.Int(1)}) : g_.Int(0), steps};
    values.push_back(lists ? g_.Op(kListReserve, {g_.Ints({-1, layer_.units}), steps},
                                   TypeAttributes{DType::kFloat32})
                           : Zeros({steps, Size(1)}));
    values.insert(values.end(), {x_, mask_ == kNone ? steps : mask_});
    values.insert(values.end(), states.begin(), states.end());
    const auto condition = [&](Emitter& e, const Ids& in) -> Ids {
      return {layer_.backwards ? e.Op(kGreaterEqual, {in[kTime], e.Int(0)})
                               : e.Op(kLess, {in[kTime], in[kSteps]})};
    };
    const auto body = [&](Emitter& e, Ids in) {
      const TensorId t = in[kTime];
      const TensorId x = Row(e, in[kX], t);
      Ids next(in.begin() + kStates, in.end());
      const TensorId y = Step(e, x, mask_ == kNone ? kNone : Row(e, in[kMask], t), next);
      std::copy(next.begin(), next.end(), in.begin() + kStates);
      const TensorId start = e.Op(kPack, {t, e.Int(0), e.Int(0)});
      in[kRows] = lists ? e.Op(kListSet, {in[kRows], t, y})
                        : e.Op(kUpdateSlice, {in[kRows], e.ExpandDims(y, 0), start});
      in[kTime] = e.Op(layer_.backwards ? kSub : kAdd, {t, e.Int(1)});
      return in;
    };
    const Ids last = Control(g_, kWhile, values, values.size(), condition, body);
    return {lists ? g_.Op(kListStack, {last[kRows]}) : last[kRows], last[kStates]};
  }

  OddLayer layer_;
  TestGraph& g_;
  TensorId x_;
  TensorId mask_;
  TensorId input_weights_;
  TensorId bias_;
  TensorId recurrent_weights_;
  TensorId scale_;
  TensorId shift_;
};

}  // namespace

std::vector<TensorId> SpellOddLayer(const OddLayer& layer, TestGraph& g, TensorId x, TensorId state,
                                    TensorId mask) {
  return OddSpeller(layer, g, x, mask).Spell(state);
}

}  // namespace rondo::testing
