// What a model's file does not say: which axes are the batch and time, and which ports are state.

#ifndef RONDO_SIGNATURE_H_
#define RONDO_SIGNATURE_H_

#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace rondo {

// Of one input or output. -1 stands for none.
struct PortSignature {
  int batch_axis = -1;
  int time_axis = -1;
  // For an input, the output that is its value in the next call. For that output, the input.
  int state_partner = -1;
  // True of partners, and of any other input that is the initial state of a recurrent layer.
  bool is_state = false;

  bool operator==(const PortSignature& other) const = default;
};

struct Signature {
  std::vector<PortSignature> inputs;
  std::vector<PortSignature> outputs;
  // Above 1 only where the file fixes its batch.
  int samples_per_call = 1;
  // The parts that the user declared, in the form of LoadOptions::signature. Saved files keep them.
  std::string declared;
  // Where the file can be read in more than one way: what was assumed, and what to declare if that
  // is wrong.
  std::vector<std::string> doubts;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_SIGNATURE_H_
