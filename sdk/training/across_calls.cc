#include "sdk/training/across_calls.h"

#include "base/built_ops.h"
#include "base/error.h"
#include "passes/signature/signature.h"
#include "passes/state/variables.h"
#include "sdk/training/sample_layout.h"

namespace rondo {

Result<AcrossCalls> AcrossCalls::Start(Graph& canonical, const TrainerOptions& options,
                                       const Model& model) {
  AcrossCalls calls;
  calls.call_samples_ = options.sample_shapes;
  if (options.state.empty()) return calls;
  if constexpr (!kHasScans) return Unsupported("`state` needs SCAN among RONDO_OPS");
  // Training may have widened an output, so it is the file's ports that have to fit.
  RONDO_ASSIGN(const std::vector<PortPair> pairs,
               ReadStatePairs(ModelAccess::GraphOf(model), options.state));
  RONDO_TRY(MakeStateVariables(canonical, pairs));
  if (options.trainable != "none") RONDO_TRY(WidenVariables(canonical));
  calls.optimize_ = ModelAccess::PassOf(model);
  RONDO_ASSIGN(const Signature signature, SignatureOf(canonical));
  RONDO_ASSIGN(calls.sequence_,
               SplitIntoCalls(canonical, signature, options.calls, calls.call_samples_));
  calls.sequence_.has_lengths = options.variable_lengths;
  calls.sequence_.continues = options.stream;

  calls.last_only_.resize(canonical.output_count());
  for (const int output : options.last_call_outputs) {
    if (output < 0 || output >= canonical.output_count()) {
      return InvalidArgument("`last_call_outputs` has %d, but the model has %d unpaired outputs",
                             output, canonical.output_count());
    }
    calls.last_only_[output] = true;
  }
  for (const bool last : calls.last_only_) calls.id_ += last ? 'l' : 'e';
  for (const PortPair& pair : pairs) calls.id_ += Format(",%d:%d", pair.input, pair.output);
  return calls;
}

Shape AcrossCalls::WithCalls(std::size_t input, const Shape& call_sample) const {
  return count() == 0 || sequence_.held[input] ? call_sample : WithAxis(call_sample, 0, count());
}

Status AcrossCalls::Wrap(Graph& graph, std::span<const int> model_outputs,
                         std::span<Shape> shapes) const {
  if (!kHasScans || count() == 0) return {};
  // That pass sees the main block only, which the call still is.
  if (optimize_ != nullptr) RONDO_TRY(optimize_(graph));
  CallSequence sequence = sequence_;
  for (const int output : model_outputs) sequence.last.push_back(last_only_[output]);
  return ScanOverCalls(graph, sequence, shapes);
}

}  // namespace rondo
