// ONNX stacks what each trip of a loop puts out, however many trips there are. Our shapes are
// fixed, so each such output becomes a tensor with a row per trip, and the number of trips must be
// worked out before the loop.

#ifndef RONDO_LOADERS_ONNX_LOOP_BUILDER_H_
#define RONDO_LOADERS_ONNX_LOOP_BUILDER_H_

#include <functional>
#include <map>
#include <optional>
#include <type_traits>
#include <vector>

#include "loaders/onnx/builder.h"

namespace rondo::onnx {

// A WHILE under construction. It is made in the block around the loop, and leaves the builder in
// the loop's body.
class LoopBuilder {
 public:
  explicit LoopBuilder(Builder& b);

  // The number of the current trip, as int64.
  TensorId trip() const { return values_[0].current; }

  // Returns what the body reads as the value's current state.
  TensorId Carry(TensorId first);
  void SetNext(TensorId current, TensorId next) { ValueOf(current).next = b_.Local(next); }

  // The number of trips, as int64 in the outer block, if the body's condition for going on fixes
  // it. That is so for `counter < bound`, and for several of those joined by And. `limit` may be
  // kNone.
  std::optional<TensorId> TripsWhile(TensorId starts, TensorId goes_on, TensorId limit);
  // `trips`, or 0 unless the bool scalar `starts` is true. For the outer block.
  TensorId TripsIf(TensorId starts, TensorId trips);

  // Carries a tensor that takes `element` as its next row in each trip. Returns its current state.
  TensorId Accumulate(TensorId element, TensorId trips);

  // Ends the body and emits the loop, which runs for at most `trips` trips and while the carried
  // value `running` is true. One of the two may be kNone. Returns the last state of each of
  // `wanted`.
  Ids Finish(TensorId trips, TensorId running, const Ids& wanted);

  // Runs `emit` in the block around the loop.
  template <class Emit>
  std::invoke_result_t<Emit> Outside(Emit emit) {
    b_.Enter(outer_);
    const auto result = emit();
    b_.Enter(body_);
    return result;
  }

 private:
  struct Value {
    TensorId first;
    TensorId current;
    TensorId next = kNone;
  };

  int IndexOf(TensorId current) const;
  Value& ValueOf(TensorId current) { return values_[IndexOf(current)]; }

  // Adds the outer tensors that a condition compares a counter with, and for each whether it is
  // only ever the counter's value before the trip. False if the condition has any other term.
  bool ReadBounds(TensorId condition, std::map<TensorId, bool>& bounds, int depth);
  // x, if the test is `0 < x`. Otherwise kNone.
  TensorId PositiveOf(TensorId test, int depth) const;

  // tf2onnx compares counters as floats.
  TensorId BeforeWidening(TensorId id) const;

  // The outer block's tensor, if this one is a constant or a capture. Otherwise kNone.
  TensorId FromOutside(TensorId id) const;

  bool IsSuccessor(TensorId id, TensorId of) const;

  // Whether the value always equals the number of the trip.
  bool IsCounter(const Value& value) const;

  void DropUnreadTrip();

  // The sizes of a tensor of the body, for the outer block.
  TensorId ElementDims(TensorId element);

  Builder& b_;
  Scope& outer_;
  Scope& body_;
  std::vector<Value> values_;
  int counter_ = 0;  // The value that the condition tests.
};

// From a state and a row of each sequence, the next state and then any rows to put out.
using ScanStep = std::function<Ids(TensorId state, const Ids& rows)>;

// A loop along one axis of the sequences. Returns the last state, and then the rows that were put
// out, stacked along that axis.
Ids ScanAlong(Builder& b, int axis, Ids sequences, TensorId first, const ScanStep& step);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_LOOP_BUILDER_H_
