// Loops and branches in test graphs.

#ifndef RONDO_TESTS_SUPPORT_CONTROL_H_
#define RONDO_TESTS_SUPPORT_CONTROL_H_

#include <functional>
#include <vector>

#include "engine/op.h"
#include "ops/emitter.h"

namespace rondo::testing {

using Ids = std::vector<TensorId>;
using Body = std::function<Ids(Emitter&, const Ids&)>;

// A WHILE with its condition and body, or an IF with its arms.
Ids Control(Emitter& g, OpCode op, const Ids& inputs, std::size_t output_count, const Body& first,
            const Body& second);

// A SCAN. The body gets one value for each input.
Ids Scan(Emitter& g, const Ids& inputs, const ScanAttributes& attributes, const Body& body);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SUPPORT_CONTROL_H_
