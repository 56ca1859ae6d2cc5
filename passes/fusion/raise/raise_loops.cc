// Every value of the loop is carried and its body is copied as it is, which is right for any loop.
// Then a GATHER by the counter becomes a scanned operand, and an update of the counter's row a
// result. TidyScans drops the counters and accumulators that this leaves unread.

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"
#include "passes/fusion/raise/raise.h"
#include "passes/fusion/raise/scan_builder.h"
#include "passes/fusion/rearrange.h"
#include "passes/fusion/trips.h"

namespace rondo::fusion {
namespace {

// A loop that reads no rows scans a RANGE, which takes memory for each trip.
constexpr int kMaxTripsWithoutRows = 1 << 16;

// Such a node may only have shapes, or a number of trips, once the counter is a constant.
bool NeedsUnrolling(const Editor& editor, const Node& node) {
  if (node.op != OpCode::kIf) return node.op == OpCode::kWhile;
  return std::any_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
    return IsIndex(editor.fact(id).type) && !editor.fact(id).is_constant();
  });
}

// Moves one axis, and keeps the order of the others.
TensorId WithAxisMoved(Editor& editor, TensorId x, int rank, int from, int to) {
  if (from == to) return x;
  std::vector<int> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return editor.Transpose(x, permutation);
}

class LoopRaiser {
 public:
  LoopRaiser(Editor& editor, Tracer& tracer, const Node& loop)
      : editor_(editor.EmitAt(loop)),
        loop_(loop),
        inputs_(editor.graph().blocks[loop.blocks[1]].inputs),
        outputs_(editor.graph().blocks[loop.blocks[1]].outputs),
        nodes_(editor.nodes(loop.blocks[1])),
        trips_(editor, tracer, loop),
        builder_(editor) {}

  Status Run(Forms& forms) {
    RONDO_TRY(Check());
    for (const Node& node : nodes_) {
      if (const std::optional<Rows> rows = RowsRead(node)) read_.emplace(&node, *rows);
    }
    if (read_.empty() && (count_.dynamic || count_.size > kMaxTripsWithoutRows))
      return Unsupported("it reads no row of a sequence in each trip");
    std::vector<std::optional<Rows>> written;
    for (int slot = 0; slot < std::ssize(inputs_); ++slot) written.push_back(RowsWritten(slot));
    if (forms.AdmitLater()) Emit(written);
    return {};
  }

 private:
  // Each trip takes one index of an axis.
  struct Rows {
    TensorId tensor;  // The table in the outer block, or the row that is written.
    int axis;
    Trips::Walk walk;
  };

  Status Check() {
    const std::optional<Trips::Count> count = trips_.CountTrips();
    if (!count) return Unsupported("its trips are neither fixed nor one for each step of an input");
    count_ = *count;
    const auto holds_codes = [&](TensorId id) {
      return id != kNone && editor_.fact(id).quantization != nullptr && !editor_.is_stored(id);
    };
    bool codes = std::any_of(inputs_.begin(), inputs_.end(), holds_codes);
    for (const Node& node : nodes_)
      codes |= std::any_of(node.outputs.begin(), node.outputs.end(), holds_codes);
    return codes ? Unsupported("it computes in integers") : Status();
  }

  bool IsUnchanged(int slot) const {
    return BeforeReshapes(editor_, outputs_[slot]) == inputs_[slot] &&
           editor_.layout(outputs_[slot]) == editor_.layout(inputs_[slot]);
  }

  std::optional<Rows> RowsRead(const Node& node) {
    if (node.op != OpCode::kGather) return std::nullopt;
    const auto gather = node.attributes.as<GatherAttributes>();
    const Layout table = editor_.layout(node.inputs[0]);
    const TensorId source = BeforeReshapes(editor_, node.inputs[0]);
    const int slot = trips_.SlotOf(source);
    // A constant of the body stays there, since it may be a table of weights.
    if (gather.batch_dims != 0 || editor_.fact(node.inputs[1]).shape.size() != 1 || slot == kNone ||
        !IsUnchanged(slot) || editor_.layout(source) != table) {
      return std::nullopt;
    }
    const int axis = *ResolveAxis(gather.axis, table.shape.rank());
    const std::optional<Trips::Walk> walk =
        trips_.WalkOf({node.inputs[1], {0}}, {table.shape[axis], table.is_dynamic(axis)}, true);
    if (!walk) return std::nullopt;
    return Rows{loop_.inputs[slot], axis, *walk};
  }

  // The update that gives a value's next, if it is of that value itself.
  const Node* UpdateOf(int slot) const {
    const Node* update =
        editor_.writer(BeforeReshapes(editor_, outputs_[slot]), OpCode::kUpdateSlice);
    const bool own = update != nullptr &&
                     BeforeReshapes(editor_, update->inputs[0]) == inputs_[slot] &&
                     editor_.layout(update->inputs[0]) == editor_.layout(inputs_[slot]);
    return own ? update : nullptr;
  }

  // If the trips write all the rows of a value.
  std::optional<Rows> RowsWritten(int slot) {
    const Node* update = UpdateOf(slot);
    if (update == nullptr) return std::nullopt;
    const Layout all = editor_.layout(inputs_[slot]);
    const Layout row = editor_.layout(update->inputs[1]);
    for (int axis = 0; axis < all.shape.rank(); ++axis) {
      Layout one = all;
      one.shape[axis] = 1;
      one.dynamic_axes &= ~(1U << axis);
      if (row != one || all.shape[axis] != count_.size) continue;
      const std::optional<Trips::Walk> walk = trips_.WalkOf(
          {update->inputs[2], {axis}}, {all.shape[axis], all.is_dynamic(axis)}, false);
      if (walk) return Rows{update->inputs[1], axis, *walk};
    }
    return std::nullopt;
  }

  // An update of all of a value is how Keras keeps the last output.
  TensorId NextOf(int slot) const {
    const Node* update = UpdateOf(slot);
    const bool whole =
        update != nullptr && editor_.layout(update->inputs[1]) == editor_.layout(inputs_[slot]);
    return whole ? update->inputs[1] : outputs_[slot];
  }

  TensorId Reversed(TensorId x, const Rows& rows) {
    return rows.walk.backwards ? editor_.Op(OpCode::kReverse, {x, editor_.Ints({0})}) : x;
  }

  void EmitRow(const Node& gather, const Rows& rows) {
    const Shape& table = editor_.fact(rows.tensor).shape;
    TensorId all = WithAxisMoved(editor_, rows.tensor, table.rank(), rows.axis, 0);
    if (table[rows.axis] != count_.size) {
      std::vector<int> begin(table.rank(), 0);
      std::vector<int> size(table.rank(), -1);
      begin[0] = rows.walk.least;
      size[0] = count_.size;
      all = editor_.Op(OpCode::kSlice, {all, editor_.Ints(begin), editor_.Ints(size)});
    }
    TensorId row = builder_.Scan(Reversed(all, rows));
    for (int i = 0; i < editor_.fact(gather.inputs[1]).shape.rank(); ++i)
      row = builder_.body().ExpandDims(row, rows.axis);
    builder_.copier().Bind(gather.outputs[0], row);
  }

  // The row of a stack, without the axis that the update gave it.
  TensorId EmitResult(const Rows& rows) {
    const Layout with_axis = editor_.layout(rows.tensor);
    Layout wanted;
    for (int axis = 0; axis < with_axis.shape.rank(); ++axis) {
      if (axis != rows.axis) wanted.push_back(with_axis.shape[axis], with_axis.is_dynamic(axis));
    }
    const TensorId source = BeforeReshapes(editor_, rows.tensor);
    if (editor_.layout(source) == wanted) return builder_.copier().CopyOf(source);
    return builder_.body().Squeeze(builder_.copier().CopyOf(rows.tensor), rows.axis);
  }

  void Emit(const std::vector<std::optional<Rows>>& written) {
    NodeCopier& copier = builder_.copier();
    std::vector<int> carried;
    std::vector<TensorId> results = loop_.inputs;
    for (int slot = 0; slot < std::ssize(inputs_); ++slot) {
      if (IsUnchanged(slot)) {
        builder_.Share(inputs_[slot], loop_.inputs[slot]);
      } else {
        builder_.Carry(inputs_[slot], loop_.inputs[slot]);
        carried.push_back(slot);
      }
    }
    for (const Node& node : nodes_) {
      if (const auto rows = read_.find(&node); rows != read_.end()) {
        EmitRow(node, rows->second);
      } else if (node.op == OpCode::kShape && editor_.is_known(node.outputs[0])) {
        // Measuring an accumulator would keep it.
        const Tensor& dims = editor_.fact(node.outputs[0]);
        copier.Bind(node.outputs[0],
                    editor_.Constant(MakeConstant(dims.type, dims.shape, dims.data)));
      } else {
        copier.Copy(node);
      }
    }
    if (!builder_.scans()) {
      builder_.Scan(
          editor_.Op(OpCode::kRange, {editor_.Int(0), editor_.Int(count_.size), editor_.Int(1)}));
    }

    std::vector<TensorId> outputs;
    for (const int slot : carried) {
      // A WHILE lets a single number change its rank.
      const Shape& shape = editor_.fact(inputs_[slot]).shape;
      const TensorId next = copier.CopyOf(NextOf(slot));
      outputs.push_back(editor_.fact(outputs_[slot]).shape == shape
                            ? next
                            : builder_.body().Reshape(next, {shape.begin(), shape.end()}));
    }
    for (const int slot : carried) {
      if (written[slot]) outputs.push_back(EmitResult(*written[slot]));
    }
    outputs = builder_.Finish(std::move(outputs));

    std::size_t stack = carried.size();
    for (std::size_t i = 0; i < carried.size(); ++i) {
      const std::optional<Rows>& rows = written[carried[i]];
      const int rank = editor_.fact(inputs_[carried[i]]).shape.rank();
      results[carried[i]] =
          rows ? WithAxisMoved(editor_, Reversed(outputs[stack++], *rows), rank, 0, rows->axis)
               : outputs[i];
    }
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
      if (loop_.outputs[slot] != kNone) editor_.Replace(loop_.outputs[slot], results[slot]);
    }
    // The matcher's reason for leaving it now says why it is no faster op.
    const std::string left = Format("WHILE node '%s' is left as it is: ", editor_.name().c_str());
    for (std::string& note : editor_.graph().notes) {
      if (note.starts_with(left))
        note.replace(0, left.size(), "SCAN node '" + editor_.name() + "' has no faster op: ");
    }
  }

  Editor& editor_;
  const Node& loop_;
  // The body's. Adding a block moves the others, though not their elements.
  std::span<const TensorId> inputs_;
  std::span<const TensorId> outputs_;
  std::span<const Node> nodes_;
  Trips trips_;
  ScanBuilder builder_;
  Trips::Count count_;
  std::map<const Node*, Rows> read_;
};

}  // namespace

void RaiseLoops(Editor& editor, Forms& forms) {
  Tracer tracer(editor);
  const std::vector<int>& blocks = editor.blocks();
  for (const int block : blocks) {
    for (const Node& node : editor.nodes(block)) {
      if (node.op != OpCode::kWhile ||
          std::find(blocks.begin(), blocks.end(), node.blocks[1]) == blocks.end()) {
        continue;
      }
      const std::vector<Node>& body = editor.nodes(node.blocks[1]);
      const auto needs_unrolling = [&](const Node& inner) { return NeedsUnrolling(editor, inner); };
      if (std::any_of(body.begin(), body.end(), needs_unrolling)) continue;
      const Status status = LoopRaiser(editor, tracer, node).Run(forms);
      if (!status.ok()) editor.Note(node, status.message());
    }
  }
}

}  // namespace rondo::fusion
