// Data for a model whose state is carried: each sample is a run of consecutive calls.

#ifndef RONDO_SDK_HOST_DATA_CALL_SAMPLES_H_
#define RONDO_SDK_HOST_DATA_CALL_SAMPLES_H_

#include "rondo/trainer_options.h"
#include "sdk/host/data/samples.h"

namespace rondo {

// Whether the file is an array [samples, calls, ...] of several calls. `call` describes one.
bool HoldsCalls(const DataFile& file, const SampleSpec& call);

// Like FindSamples, for samples [calls, ...]. `first` is null, or has those of the first input. The
// others may instead have one value for each sample, or one for all, which lacks the calls.
Result<Samples> FindCallSamples(DataFile file, const SampleSpec& call, const Reading& reading,
                                const Samples* first);

// Whether the targets are for each sample's last call, rather than for every call. `output` is the
// shape [calls, ...] of a sample's, and `loss` the one that the user chose.
Result<bool> TargetsLastCall(const DataFile& targets, const Samples& input, const Shape& output,
                             Loss loss);
// The same for a loss graph, whose targets need not be like the output. It gets all the calls if it
// can take them, unless the targets suit only the last.
bool GraphTakesLastCall(const DataFile& targets, const Samples& input, const Shape& output,
                        const LossGraph& graph);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_CALL_SAMPLES_H_
