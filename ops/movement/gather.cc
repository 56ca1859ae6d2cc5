// The ops that move slices by indices known at run time: GATHER, GATHER_ND, SCATTER_ND_UPDATE and
// SCATTER_ND_ADD. An index counts from the end if it is negative.

#include <algorithm>
#include <cstring>

#include "ops/common/dims.h"
#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

enum : int { kTable, kIndices, kUpdates };

// The table is [batches, groups, axes..., slice], the indices are [batches, count, axes' rank] and
// the slices that they select are [batches, groups, count, slice].
struct Lookup {
  int batches = 1;
  int groups = 1;
  Dims axes;
  int slice = 1;
  int count = 1;
  DType index_type = DType::kInt32;
  int element_size = 0;
  int scratch = -1;
};

// The place of the indices' entry among the slices of one group, or -1 after failing the run.
int Locate(const Lookup& lookup, int entry, Frame& frame) {
  const int rank = lookup.axes.rank();
  int place = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const int size = lookup.axes[axis];
    const std::int64_t index =
        LoadInteger(frame.input<void>(kIndices), lookup.index_type, entry * rank + axis);
    if (index < -size || index >= size) {
      frame.Fail(Fault::kIndexOutOfRange, SaturateToInt(index), size);
      return -1;
    }
    place = place * size + static_cast<int>(index < 0 ? index + size : index);
  }
  return place;
}

// Calls visit(offset in the table, offset among the selected slices), both in elements.
template <class Visit>
void ForEachSlice(const Lookup& lookup, Frame& frame, Visit visit) {
  const int places = lookup.axes.size();
  for (int entry = 0; entry < lookup.batches * lookup.count; ++entry) {
    const int place = Locate(lookup, entry, frame);
    if (place < 0) return;
    const int first_group = entry / lookup.count * lookup.groups;
    const int position = entry % lookup.count;
    for (int group = first_group; group < first_group + lookup.groups; ++group) {
      visit((group * places + place) * lookup.slice,
            (group * lookup.count + position) * lookup.slice);
    }
  }
}

#if RONDO_COMPILER
struct Selection {
  Lookup lookup;
  Shape shape;  // Of the selected slices.
};

Result<Selection> SelectionOf(const NodeView& node) {
  RONDO_TRY(ExpectTypeIn(node, kIndices, kIndexTypes));
  const Shape& table = node.input(kTable).shape;
  Shape indices = node.input(kIndices).shape;
  int batch_dims = 0;
  int first = 0;  // The indexed axes are [first, last).
  int last = 0;
  if (node.op() == OpCode::kGather) {
    const auto attributes = node.attributes<GatherAttributes>();
    RONDO_ASSIGN(first, ResolveAxis(attributes.axis, table.rank()));
    last = first + 1;
    batch_dims = attributes.batch_dims + (attributes.batch_dims < 0 ? indices.rank() : 0);
    if (batch_dims < 0 || batch_dims > std::min(first, indices.rank()) ||
        !std::equal(table.begin(), table.begin() + batch_dims, indices.begin())) {
      return InvalidFile("%s and %s do not share %d batch axes before axis %d",
                         table.ToString().c_str(), indices.ToString().c_str(),
                         attributes.batch_dims, first);
    }
  } else {
    RONDO_TRY(ExpectRank(node, kIndices, 1));
    last = indices.back();
    if (last > table.rank())
      return InvalidFile("indexes %d axes of %s", last, table.ToString().c_str());
    indices = WithoutAxis(indices, indices.rank() - 1);
  }
  RONDO_TRY(CheckRank(table.rank() - (last - first) + indices.rank() - batch_dims));

  Selection selection = {{.batches = Product(table, 0, batch_dims),
                          .groups = Product(table, batch_dims, first),
                          .slice = Product(table, last, table.rank()),
                          .count = Product(indices, batch_dims, indices.rank()),
                          .index_type = node.input(kIndices).type,
                          .element_size = static_cast<int>(SizeOf(node.input(kTable).type))}};
  for (int axis = first; axis < last; ++axis) selection.lookup.axes.push_back(table[axis]);
  for (int axis = 0; axis < first; ++axis) selection.shape.push_back(table[axis]);
  for (int axis = batch_dims; axis < indices.rank(); ++axis)
    selection.shape.push_back(indices[axis]);
  for (int axis = last; axis < table.rank(); ++axis) selection.shape.push_back(table[axis]);
  return selection;
}
#endif  // RONDO_COMPILER

void CopySlice(const Lookup& lookup, const std::byte* from, int from_offset, std::byte* to,
               int to_offset) {
  const std::size_t size = lookup.element_size;
  from += from_offset * size;
  to += to_offset * size;
  if (lookup.slice * size == sizeof(float)) {
    std::memcpy(to, from, sizeof(float));  // One move, where the other is a call.
  } else {
    std::memcpy(to, from, lookup.slice * size);
  }
}

template <class T>
struct Gather {
  using Params = Lookup;

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_ASSIGN(const Selection selection, SelectionOf(context));
    return context.SetOutput(0, context.input(kTable).type, selection.shape);
  }

  static Status Prepare(PrepareContext& context, Lookup& lookup) {
    RONDO_ASSIGN(const Selection selection, SelectionOf(context));
    lookup = selection.lookup;
    context.KeepInput(kIndices);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    const std::byte* table = frame.input<std::byte>(kTable);
    std::byte* y = frame.output<std::byte>(0);
    ForEachSlice(lookup, frame, [&](int from, int to) { CopySlice(lookup, table, from, y, to); });
  }

  static void Backward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    T* table = frame.input_gradient<T>(kTable);
    const T* dy = frame.output_gradient<T>(0);
    ForEachSlice(lookup, frame, [&](int from, int to) {
      for (int i = 0; i < lookup.slice; ++i) table[from + i] += dy[to + i];
    });
  }
};

template <class T>
struct GatherAlongAxis : Gather<T> {
#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.data_inputs = 2}; }

  // The axes of the indices take the place of the gathered one.
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    const auto attributes = node.attributes<GatherAttributes>();
    if (attributes.batch_dims != 0) return AxisMap{};
    const Shape& table = node.input(kTable).shape;
    const Tensor& indices = node.input(kIndices);
    RONDO_ASSIGN(const int gathered, ResolveAxis(attributes.axis, table.rank()));
    if (query.input == kIndices) return AxisMap{AxisMap::kKept, gathered + query.axis};
    if (query.axis < gathered) return AxisMap{AxisMap::kKept, query.axis};
    if (query.axis > gathered)
      return AxisMap{AxisMap::kKept, query.axis + indices.shape.rank() - 1};
    if (!indices.is_constant() || indices.shape.size() != 1) return AxisMap{};
    const std::int64_t index = IntsOf(indices)[0];
    return AxisMap{index == -1 || index == table[gathered] - 1 ? AxisMap::kLast : AxisMap::kMixed};
  }
#endif  // RONDO_COMPILER
};

// Of several updates to one place, the last wins.
template <class T>
struct Scatter {
  using Params = Lookup;

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(3));
    RONDO_ASSIGN(const Selection selection, SelectionOf(context));
    RONDO_TRY(ExpectSameEncoding(context, kUpdates, kTable));
    RONDO_TRY(context.ExpectShape(kUpdates, selection.shape));
    return context.SetOutput(0, context.input(kTable).type, context.input(kTable).shape);
  }

  static Status Prepare(PrepareContext& context, Lookup& lookup) {
    RONDO_TRY(Gather<T>::Prepare(context, lookup));
    if (context.has_backward()) {
      lookup.scratch = context.AddBuffer(BufferKind::kBackwardScratch, lookup.axes.size());
    }
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    const std::byte* updates = frame.input<std::byte>(kUpdates);
    std::byte* y = frame.output<std::byte>(0);
    std::memcpy(y, frame.input<std::byte>(kTable),
                static_cast<std::size_t>(lookup.element_size) * lookup.axes.size() * lookup.slice);
    ForEachSlice(lookup, frame, [&](int to, int from) { CopySlice(lookup, updates, from, y, to); });
  }

  static void Backward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    const T* dy = frame.output_gradient<T>(0);
    const auto pass_on = [&](int place, T* gradient, int to) {
      if (gradient == nullptr) return;
      for (int i = 0; i < lookup.slice; ++i) {
        gradient[to * lookup.slice + i] += dy[place * lookup.slice + i];
      }
    };
    const int places = lookup.axes.size();
    bool* updated = frame.buffer<bool>(lookup.scratch);
    std::fill_n(updated, places, false);
    for (int entry = lookup.count - 1; entry >= 0; --entry) {
      const int place = Locate(lookup, entry, frame);
      if (place < 0) return;
      if (!updated[place]) pass_on(place, frame.input_gradient<T>(kUpdates), entry);
      updated[place] = true;
    }
    for (int place = 0; place < places; ++place) {
      if (!updated[place]) pass_on(place, frame.input_gradient<T>(kTable), place);
    }
  }
};

template <class T>
struct ScatterAdd {
  using Params = Lookup;

  static void Forward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    const T* updates = frame.input<T>(kUpdates);
    T* y = frame.output<T>(0);
    std::copy_n(frame.input<T>(kTable), lookup.axes.size() * lookup.slice, y);
    ForEachSlice(lookup, frame, [&](int to, int from) {
      for (int i = 0; i < lookup.slice; ++i) y[to + i] += updates[from + i];
    });
  }

  static void Backward(Frame& frame) {
    const auto& lookup = frame.params<Lookup>();
    const T* dy = frame.output_gradient<T>(0);
    if (T* table = frame.input_gradient<T>(kTable)) {
      for (int i = 0; i < lookup.axes.size() * lookup.slice; ++i) table[i] += dy[i];
    }
    if (T* updates = frame.input_gradient<T>(kUpdates)) {
      ForEachSlice(lookup, frame, [&](int to, int from) {
        for (int i = 0; i < lookup.slice; ++i) updates[from + i] += dy[to + i];
      });
    }
  }

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(Scatter<T>::Infer(context));
    return context.ExpectType(kTable, DType::kFloat32);
  }

  static Status Prepare(PrepareContext& context, Lookup& lookup) {
    return Gather<T>::Prepare(context, lookup);
  }
#endif  // RONDO_COMPILER
};

}  // namespace

RONDO_DEFINE_OP(Gather, GatherAlongAxis);
RONDO_DEFINE_OP(GatherNd, Gather);
RONDO_DEFINE_OP(ScatterAdd, ScatterAdd);
RONDO_DEFINE_OP(ScatterNd, Scatter);

}  // namespace rondo
