// The counters and the condition of a WHILE.

#ifndef RONDO_PASSES_FUSION_TRIPS_H_
#define RONDO_PASSES_FUSION_TRIPS_H_

#include <optional>

#include "passes/fusion/tracer.h"

namespace rondo::fusion {

class Trips {
 public:
  Trips(const Editor& editor, Tracer& tracer, const Node& loop);

  // The place among the loop's values of an input of one of its blocks, or kNone.
  int SlotOf(TensorId id) const;
  // Whether this element of the body is the number of the trip, from 0.
  bool IsTripNumber(const Elements& element) { return LeadOf(element) == 0.0; }
  // Whether the loop takes one trip per index of such an axis, at all sizes.
  bool Cover(int length, bool dynamic);

 private:
  // A value of the loop plus a constant.
  struct Shifted {
    int slot;
    double offset;
  };
  // The length of a dynamic axis plus a constant. An axis is known by its trial size.
  struct Length {
    int axis_size;
    double offset;
  };
  // The least bound of each kind on the number of trips.
  struct Bounds {
    double fixed;
    std::optional<Length> dynamic;
  };

  Elements Source(Elements element);
  std::optional<double> ConstantOf(const Elements& element);
  std::optional<Shifted> ReadShifted(const Elements& element, int depth = 0);
  std::optional<double> LeadOf(const Elements& element);
  bool HoldsUnlessEmpty(TensorId condition, int depth);
  std::optional<Length> LengthOf(const Elements& element, int depth);
  bool ReadCondition(TensorId id, int lag, Bounds& bounds, int depth);

  const Editor& editor_;
  Tracer& tracer_;
  const Node& loop_;
  const Block& condition_;
  const Block& body_;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_TRIPS_H_
