// Following elements back through the nodes that only move them.
//
// Exporters cut and reshape tensors in endless ways. Naming elements one by one makes all of those
// alike: a question such as "is this row t of that?" becomes a comparison of two lists.

#ifndef RONDO_PASSES_FUSION_TRACER_H_
#define RONDO_PASSES_FUSION_TRACER_H_

#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "ops/graph/editor.h"
#include "ops/movement/view.h"

namespace rondo::fusion {

using Layout = Editor::Layout;

// Some elements of a tensor, by their row-major positions at the trial sizes.
struct Elements {
  TensorId tensor = kNone;
  std::vector<int> indices;

  int size() const { return static_cast<int>(indices.size()); }
  bool operator==(const Elements& other) const = default;
  bool operator<(const Elements& other) const {
    return tensor != other.tensor ? tensor < other.tensor : indices < other.indices;
  }
};

// Each list of indices takes as much memory as a float32 tensor, and a file may claim any shape.
inline bool IsTraceable(const Tensor& tensor) {
  return tensor.shape.size() > 0 && tensor.shape.size() <= std::size_t{1} << 24;
}

// What a trace passes through besides views, joins, constant gathers and casts that do nothing.
enum class Through : std::uint8_t {
  kMoves,
  kOnes,      // A product with ones, which is what dropout leaves.
  kWidening,  // DEQUANTIZE, CAST and the entry of a loop: the way to a stored constant.
};

// The positions that `indices` into a view have in its input.
std::vector<int> Locate(const View& view, const std::vector<int>& indices);
// The positions of all its elements.
std::vector<int> Locate(const View& view);

class Tracer {
 public:
  explicit Tracer(const Editor& editor) : editor_(editor) {}

  // Has no indices if the tensor is too large to trace, and no function takes those further.
  Elements Whole(TensorId id) const;
  // Whether these are all the elements of their tensor, in order.
  bool IsWhole(const Elements& elements) const;

  // The same values one node earlier, if the writer only moves them and does so in the same way at
  // all sizes of the dynamic axes.
  std::optional<Elements> Hop(const Elements& elements, Through through = Through::kMoves);
  // Hops for as long as it can.
  Elements Trace(Elements elements, Through through = Through::kMoves);
  // The earliest tensor on that way that holds these elements and no others, if there is one.
  std::optional<Elements> EarliestWhole(Elements elements, Through through = Through::kMoves);

  // The elements that an element-wise node reads from one input to give `output`.
  Elements Operand(const Node& node, int input, const Elements& output) const;

  // The one value that a tensor holds everywhere, at all sizes.
  std::optional<double> Uniform(TensorId id) { return Uniform(id, 0); }

 private:
  const View* ViewFor(const Node& node, TensorId output);
  bool CutsAlikeAtAllSizes(const Node& node, const std::vector<View>& views) const;
  std::optional<Elements> HopThroughGather(const Node& node, const Elements& elements) const;
  std::optional<Elements> HopThroughJoin(const Node& node, const Elements& elements,
                                         Through through);
  bool Meet(Elements& a, Elements& b, Through through);
  Elements HopThroughTile(const Node& node, const Elements& elements) const;
  std::optional<double> Uniform(TensorId id, int depth);

  const Editor& editor_;
  std::map<TensorId, std::optional<View>> views_;
  std::map<TensorId, std::optional<double>> uniforms_;
  int open_joins_ = 0;
};

// An element of a tensor with data, of a type that ops compute in.
double NumberAt(const Tensor& tensor, int index);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_TRACER_H_
