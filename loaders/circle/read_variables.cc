// Resource variables. Reads and assignments make no nodes: they only track which tensor holds a
// variable's value at each point.

#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {

Status SubgraphReader::ReadVariableOperator(Code code) {
  if (code == Code::kCallOnce) {
    if (role_ != Role::kMain) return Unsupported("CALL_ONCE is outside the main subgraph");
    return SubgraphReader(file_, this, Role::kInitializer).Read(options_.subgraphs[0]).status();
  }
  const Ints* outputs = operator_->outputs();
  const bool writes = Length(outputs) == 1 && outputs->Get(0) >= 0;
  if (code == Code::kAssignVariable ? Declared(1) == nullptr
                                    : !writes || slots_[outputs->Get(0)].id != kNone) {
    return InvalidFile("it lacks an operand");
  }
  if (code == Code::kVarHandle) return ReadHandle();

  const int handle = Declared(0) == nullptr ? -1 : slots_[operator_->inputs()->Get(0)].state;
  if (handle < 0) return Unsupported("its variable is not from a VAR_HANDLE of the same subgraph");
  if (code == Code::kReadVariable) {
    State& state = file_.states[handle];
    if (state.current == kNone) {
      return InvalidFile("variable '%s' is read before it has a value", state.name.c_str());
    }
    state.read_in_block |= role_ == Role::kNested;
    slots_[outputs->Get(0)].id = state.current;
    return {};
  }

  RONDO_ASSIGN(const TensorId value, Use(operator_->inputs()->Get(1)));
  State& state = file_.states[handle];
  if (value == kNone || role_ == Role::kNested ||
      (role_ == Role::kInitializer && !tensor(value).is_constant())) {
    return Unsupported("variable '%s' is set inside a loop or branch, or starts from no constant",
                       state.name.c_str());
  }
  if (role_ == Role::kInitializer) {
    // A copy, because several variables may start from one constant.
    state.at_start = state.current = file_.graph.AddTensor(tensor(value));
  } else {
    state.current = value;
    state.assigned = true;
  }
  return {};
}

// A variable is known by its container and its name.
Status SubgraphReader::ReadHandle() {
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(operator_->options());
  std::string name;
  for (flatbuffers::voffset_t id = 0; table != nullptr && id < 2; ++id) {
    const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(id);
    if (!table->VerifyOffset(file_.verifier, slot) ||
        !file_.verifier.VerifyString(table->GetPointer<const flatbuffers::String*>(slot))) {
      return InvalidFile("its options are damaged");
    }
    if (!name.empty()) name += '/';
    name += Text(table->GetPointer<const flatbuffers::String*>(slot));
  }
  RONDO_TRY(file_.Spend(sizeof(State) + name.size() + file_.states.size()));
  int index = 0;
  while (index < std::ssize(file_.states) && file_.states[index].name != name) ++index;
  if (index == std::ssize(file_.states)) file_.states.push_back({std::move(name)});
  slots_[operator_->outputs()->Get(0)].state = index;
  return {};
}

}  // namespace rondo::circle
