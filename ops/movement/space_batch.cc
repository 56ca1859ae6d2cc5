// SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, between which TensorFlow puts a dilated convolution.
// Place s of a spatial axis, once padded, is place s / block of the batch that holds phase
// s % block. Batches are ordered by their phases first.

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/remap.h"

namespace rondo {
namespace {

int SourceInSpace(const Remap& remap, const Dims& place) {
  int phases = place[0] / remap.input[0];
  int source = 0;
  int stride = 1;
  for (int axis = place.rank() - 1; axis > 0; --axis) {
    const int block = remap.block[axis];
    const int index = place[axis] * block + phases % block - remap.before[axis];
    if (index < 0 || index >= remap.input[axis]) return -1;
    source += index * stride;
    stride *= remap.input[axis];
    phases /= block;
  }
  return source + place[0] % remap.input[0] * stride;
}

int SourceInBatch(const Remap& remap, const Dims& place) {
  int phases = 0;
  int source = 0;
  int stride = 1;
  for (int axis = 1; axis < place.rank(); ++axis) {
    const int index = place[axis] + remap.before[axis];
    phases = phases * remap.block[axis] + index % remap.block[axis];
    source = source * remap.input[axis] + index / remap.block[axis];
    stride *= remap.input[axis];
  }
  return source + (phases * remap.output[0] + place[0]) * stride;
}

int SourceOfBlock(const Remap& remap, const Dims& place) {
  return remap.variant != 0 ? SourceInSpace(remap, place) : SourceInBatch(remap, place);
}

#if RONDO_COMPILER
// Returns the output's shape, and sets the rule's fields.
Result<Shape> ReadBlocks(const NodeView& node, Remap& remap) {
  RONDO_ASSIGN(const std::vector<std::int64_t> blocks, node.ConstantInts(1));
  const int count = static_cast<int>(blocks.size());
  RONDO_TRY(ExpectRank(node, 0, count + 1));
  RONDO_ASSIGN(const std::vector<std::int64_t> margins, CountedInts(node, 2, 2 * count));
  RONDO_ASSIGN(const Shape block_shape, MakeShape(blocks));
  const int phases = static_cast<int>(block_shape.size());
  if (phases == 0) return InvalidFile("has the empty block %s", block_shape.ToString().c_str());
  for (const std::int64_t margin : margins) {
    if (margin < 0 || margin > kMaxElements) {
      return InvalidFile("cannot pad or crop by %d", SaturateToInt(margin));
    }
  }

  const bool to_batch = node.op() == OpCode::kSpaceToBatch;
  remap.variant = to_batch ? 1 : 0;
  remap.block = Dims::Of(WithAxis(block_shape, 0, 1));
  remap.before.push_back(0);
  Shape shape = node.input(0).shape;
  if (!to_batch && shape[0] % phases != 0) {
    return InvalidFile("a batch of %d is no multiple of the block's %d", shape[0], phases);
  }
  shape[0] = to_batch ? SaturateToInt(std::int64_t{shape[0]} * phases) : shape[0] / phases;
  for (int i = 0; i < count; ++i) {
    remap.before.push_back(static_cast<int>(margins[2 * i]));
    const int margin = static_cast<int>(margins[2 * i] + margins[2 * i + 1]);
    int& size = shape[i + 1];
    if (to_batch && (size + margin) % block_shape[i] != 0) {
      return InvalidFile("a padded axis of %d is no multiple of its block's %d", size + margin,
                         block_shape[i]);
    }
    size = to_batch ? (size + margin) / block_shape[i] : SaturateToInt(size * blocks[i] - margin);
  }
  return shape;
}
#endif  // RONDO_COMPILER

template <class T>
struct MoveBlocks {
  using Params = Remap;

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(3));
    Remap remap;
    RONDO_ASSIGN(const Shape shape, ReadBlocks(context, remap));
    return context.SetOutput(0, context.input(0).type, shape);
  }

  static Status Prepare(PrepareContext& context, Remap& remap) {
    RONDO_TRY(ReadBlocks(context, remap).status());
    PrepareRemap(context, remap.block.rank(), remap);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) { RunRemap(frame.params<Remap>(), SourceOfBlock, frame); }
  static void Backward(Frame& frame) {
    RunRemapBackward<T>(frame.params<Remap>(), SourceOfBlock, frame);
  }
};

}  // namespace

RONDO_DEFINE_OP(BatchToSpace, MoveBlocks);
RONDO_DEFINE_OP(SpaceToBatch, MoveBlocks);

}  // namespace rondo
