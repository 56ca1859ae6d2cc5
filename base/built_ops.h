// Which ops this build has, by the CMake list RONDO_OPS.

#ifndef RONDO_BASE_BUILT_OPS_H_
#define RONDO_BASE_BUILT_OPS_H_

#include <string_view>

namespace rondo {

// `name` is as in ops/op_list.inc.
consteval bool IsBuilt([[maybe_unused]] std::string_view name) {
#ifdef RONDO_OPS
  constexpr std::string_view kList = RONDO_OPS;  // ",GRU,SOFTMAX,"
  for (std::size_t at = 1; at < kList.size(); at = kList.find(',', at) + 1) {
    if (kList.substr(at, kList.find(',', at) - at) == name) return true;
  }
  return false;
#else
  return true;
#endif
}

inline constexpr bool kHasLoops = IsBuilt("WHILE");
inline constexpr bool kHasBranches = IsBuilt("IF");
inline constexpr bool kHasScans = IsBuilt("SCAN");

}  // namespace rondo

#endif  // RONDO_BASE_BUILT_OPS_H_
