#include "kernels/core.h"

#include "kernels/dispatch.h"
#include "kernels/targets.h"

namespace rondo::kernels {

Core HostCore() { return {Lanes<float>(), RONDO_HAS_VECTORS && Lanes<float>() > 1}; }

}  // namespace rondo::kernels
