// The part of `rondo convert` that quantises.

#ifndef RONDO_CLI_QUANTIZE_H_
#define RONDO_CLI_QUANTIZE_H_

#include <optional>
#include <string>
#include <vector>

#include "rondo/model.h"

namespace rondo::cli {

std::vector<std::string> QuantizeFlags();

struct Quantized {
  Model model;
  std::string report;  // Lines that say what was done, and the error that it caused.
};

// What --quantize asks for, if it is given.
Result<std::optional<Quantized>> QuantizeWithFlags(const Model& model);

}  // namespace rondo::cli

#endif  // RONDO_CLI_QUANTIZE_H_
