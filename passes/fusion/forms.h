// How the matcher learns a form without renaming anyone's parameters.
//
// A layer's name counts the layers of its kind before it, so fusing more would give "dense_1" to
// other weights. Names therefore count the layers that the first release found. A rule that goes
// beyond those asks here first, and a model that needed such a rule is fused a second time without
// it, for its names alone (KeepLayerNames in passes/canonical/parameters.h).

#ifndef RONDO_PASSES_FUSION_FORMS_H_
#define RONDO_PASSES_FUSION_FORMS_H_

namespace rondo::fusion {

struct Forms {
  bool AdmitLater() {
    asked = true;
    return !for_naming;
  }

  bool for_naming = false;
  bool asked = false;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_FORMS_H_
