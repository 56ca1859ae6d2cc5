// The C side of a compiled model: its header, and the functions that it declares.

#ifndef RONDO_SDK_HOST_COMPILE_INTERFACE_H_
#define RONDO_SDK_HOST_COMPILE_INTERFACE_H_

#include <string>

#include "sdk/host/compile/plan.h"

namespace rondo::emit {

// The texts say "net_" and "NET_" for the model's name.
struct Interface {
  std::string declarations;
  std::string definitions;  // On the names of sdk/host/compile/description.h.
};

Interface InterfaceOf(const FirmwarePlan& plan, const FirmwareOptions& options,
                      const FirmwareReport& report);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_INTERFACE_H_
