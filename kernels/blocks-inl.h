// A walk over arrays that takes several vectors at a time, as one value. Each operation on such a
// bundle is issued for all its vectors before the next, so their latencies hide one another.

#if defined(RONDO_KERNELS_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_BLOCKS_INL_H_
#undef RONDO_KERNELS_BLOCKS_INL_H_
#else
#define RONDO_KERNELS_BLOCKS_INL_H_
#endif

#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_VECTORS
// Do not declare a local one const: GCC then keeps it in memory.
template <int N>
struct Bundle {
  Bundle() = default;
  RONDO_INLINE explicit Bundle(Vector all) {
    RONDO_UNROLLED for (int i = 0; i < N; ++i) v[i] = all;
  }

  Vector v[N];
};

// Defines a function of bundles from its expression for vector i.
#define RONDO_FOR_BUNDLES(name, expression, ...)                           \
  template <int N>                                                         \
  RONDO_INLINE Bundle<N> name(__VA_ARGS__) {                               \
    Bundle<N> result;                                                      \
    RONDO_UNROLLED for (int i = 0; i < N; ++i) result.v[i] = (expression); \
    return result;                                                         \
  }
RONDO_FOR_BUNDLES(operator+, a.v[i] + b.v[i], const Bundle<N>& a, const Bundle<N>& b)
RONDO_FOR_BUNDLES(operator-, a.v[i] - b.v[i], const Bundle<N>& a, const Bundle<N>& b)
RONDO_FOR_BUNDLES(operator*, a.v[i] * b.v[i], const Bundle<N>& a, const Bundle<N>& b)
RONDO_FOR_BUNDLES(operator/, a.v[i] / b.v[i], const Bundle<N>& a, const Bundle<N>& b)
RONDO_FOR_BUNDLES(MulAdd, MulAdd(a.v[i], b.v[i], c.v[i]), const Bundle<N>& a, const Bundle<N>& b,
                  const Bundle<N>& c)
RONDO_FOR_BUNDLES(AtLeast, AtLeast(x.v[i], low.v[i]), const Bundle<N>& x, const Bundle<N>& low)
RONDO_FOR_BUNDLES(AtMost, AtMost(x.v[i], high.v[i]), const Bundle<N>& x, const Bundle<N>& high)
RONDO_FOR_BUNDLES(IfInside, IfInside(x.v[i], low.v[i], high.v[i], value.v[i]), const Bundle<N>& x,
                  const Bundle<N>& low, const Bundle<N>& high, const Bundle<N>& value)
#undef RONDO_FOR_BUNDLES

// A position with N vectors ahead. The last of them may overlap the one before, which needs no mask
// and is sound even in place, because a block is read whole before it is written.
template <int N>
struct Block {
  // Each array's address is worked out once, and the vectors are constant offsets from it. Left to
  // itself, the compiler would regroup the sums and keep an address for every vector.
  template <class T>
  RONDO_INLINE T* Start(T* array) const {
    array += index;
    asm("" : "+r"(array));
    return array;
  }
  RONDO_INLINE std::ptrdiff_t Offset(int i) const { return i + 1 < N ? i * kLanes<Vector> : last; }

  RONDO_INLINE Bundle<N> Load(const float* array) const {
    const float* start = Start(array);
    Bundle<N> bundle;
    RONDO_UNROLLED for (int i = 0; i < N; ++i) bundle.v[i] = hn::LoadU(Tag(), start + Offset(i));
    return bundle;
  }
  RONDO_INLINE void Store(const Bundle<N>& bundle, float* array) const {
    float* start = Start(array);
    RONDO_UNROLLED for (int i = 0; i < N; ++i) hn::StoreU(bundle.v[i], Tag(), start + Offset(i));
  }

  std::ptrdiff_t index;
  std::ptrdiff_t last;  // From `index`.
};
#endif  // RONDO_TARGET_HAS_VECTORS

// Calls body(position) over n elements, in blocks of up to kMost vectors, which is 3 or 4. It
// touches no memory past them.
template <class V, int kMost, class Body>
RONDO_INLINE void ForEachBlock(int n, const Body& body) {
  if constexpr (OneLane<V>) {
    ForEach<V>(n, body);
  } else {
#if RONDO_TARGET_HAS_VECTORS
    constexpr int kStep = kLanes<V>;
    if (n < kStep) [[unlikely]]
      return body(Part<V>{0, n});
    for (std::ptrdiff_t first = 0; first < n;) {
      // A block leaves nothing, or more than one vector for the next to overlap with.
      std::ptrdiff_t size = n - first;
      if (size > kMost * kStep) size = (size > (kMost + 1) * kStep ? kMost : kMost - 1) * kStep;
      const std::ptrdiff_t last = size - kStep;
      if (size > (kMost - 1) * kStep) {
        body(Block<kMost>{first, last});
      } else if (kMost == 4 && size > 2 * kStep) {
        body(Block<kMost - 1>{first, last});
      } else {
        body(Block<2>{first, last});
      }
      first += size;
    }
#endif
  }
}

// The walk of a cell without Highway: body(position, cell, step). With so few lanes, asking about
// the cell's options would cost a third of the time, so the usual cell gets a loop that knows them.
template <class V, class Step, class Body>
RONDO_INLINE void ForEachUnit(const Cell& cell, const Step& step, const Body& body) {
  using Wide = typename Flushing<V>::Type;
  const int units = cell.units;
  int first = 0;
#ifndef __OPTIMIZE_SIZE__
  if (std::is_same_v<V, float> && !RONDO_HAS_VECTORS && (AllCellsAreUsual() || cell.is_usual())) {
    const Cell usual = Cell::Usual(units);
    const Step copy = step;
    for (; first + kLanes<Wide> <= units; first += kLanes<Wide>)
      body(Whole<Wide>{first}, usual, copy);
    if constexpr (OneLane<Wide>) return;
  }
#endif
  for (; first < units; first += kLanes<Wide>) {
    if constexpr (OneLane<Wide>) {
      body(Whole<Wide>{first}, cell, step);
    } else {
      body(Part<Wide>{first, units - first}, cell, step);
    }
  }
}

RONDO_END_TARGET

// Of a function that returns a kernel. A compiled model is one translation unit, and needs none.
#if RONDO_COMPILER
#define RONDO_INSTANCES(Kernel, name) \
  template Kernel<float> name();      \
  template Kernel<double> name()
#else
#define RONDO_INSTANCES(Kernel, name) static_assert(true)
#endif  // RONDO_COMPILER

// Defines the cell kernel `name` from nameBlock(position, cell, step). Each size of block is a
// function of its own, or the compiler would hoist the addresses of all of them out of the loop.
#define RONDO_CELL_OVER_BLOCKS(name, Step, most)                                                 \
  template <class At, class T>                                                                   \
  [[gnu::noinline]] void name##Apart(At at, const Cell& cell, const Step<T>& step) {             \
    name##Block(at, cell, step);                                                                 \
  }                                                                                              \
  template <class V>                                                                             \
  void name(const Cell& cell, const Step<Scalar<V>>& step) {                                     \
    if constexpr (OneLane<V>) {                                                                  \
      ForEachUnit<V>(cell, step, [](auto at, const Cell& known, const auto& copy) RONDO_LAMBDA { \
        name##Block(at, known, copy);                                                            \
      });                                                                                        \
    } else {                                                                                     \
      ForEachBlock<V, most>(cell.units,                                                          \
                            [&](auto at) RONDO_LAMBDA { name##Apart(at, cell, step); });         \
    }                                                                                            \
  }

#endif  // RONDO_KERNELS_BLOCKS_INL_H_
