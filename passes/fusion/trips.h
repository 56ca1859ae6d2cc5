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

  // A number of trips, or the length of an axis. A dynamic one is known by its trial size.
  struct Count {
    int size = 0;
    bool dynamic = false;
  };
  // Consecutive indices, one for each trip.
  struct Walk {
    int least = 0;
    bool backwards = false;
  };

  // These two take counters that start anywhere and count either way, which the matcher of cells
  // does not. Nothing unless there is at least one trip.
  std::optional<Count> CountTrips();
  // How an index of the body moves along an axis: over all of it if it is dynamic. A negative index
  // counts from the end if it `wraps`.
  std::optional<Walk> WalkOf(const Elements& index, Count axis, bool wraps);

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
    bool any_counter = false;
  };
  // slope * trip + offset + lengths * the length of a dynamic axis
  struct Line {
    double slope = 0;
    double offset = 0;
    double lengths = 0;
    int axis_size = 0;

    // This plus `factor` times the other.
    std::optional<Line> Plus(double factor, const std::optional<Line>& other) const;
  };

  Elements Source(Elements element);
  std::optional<double> ConstantOf(const Elements& element);
  std::optional<Shifted> ReadShifted(const Elements& element, int depth = 0);
  std::optional<double> LeadOf(const Elements& element);
  bool HoldsUnlessEmpty(TensorId condition, int depth);
  std::optional<Length> LengthOf(const Elements& element, int depth);
  std::optional<Line> LineOf(const Elements& element, int depth);
  std::optional<Line> CounterOf(int slot, int depth);
  bool ReadAnyTest(const Node& test, int lag, Bounds& bounds);
  bool ReadCondition(TensorId id, int lag, Bounds& bounds, int depth);

  const Editor& editor_;
  Tracer& tracer_;
  const Node& loop_;
  const Block& condition_;
  const Block& body_;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_TRIPS_H_
