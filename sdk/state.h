// Models whose state goes from call to call, as the option `state` asks (docs/state.md).

#ifndef RONDO_SDK_STATE_H_
#define RONDO_SDK_STATE_H_

#include <string_view>

#include "rondo/model.h"

namespace rondo {

// The model with only the ports that `state` leaves unpaired, and variables for the others. It is
// for running and for reading data, and never to be saved. An empty `state` changes nothing.
Result<Model> WithStateVariables(const Model& model, std::string_view state);

}  // namespace rondo

#endif  // RONDO_SDK_STATE_H_
