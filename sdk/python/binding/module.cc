// rondo._core, which rondo/_core.pyi describes.

#include "binding/options.h"
#include "rondo/rondo.h"

NB_MODULE(_core, module) {
  // What a daemon thread holds at the exit is never freed, and is no fault.
  nanobind::set_leak_warnings(false);
  module.attr("version") = rondo_version();
  rondo::python::BindModel(module);
  rondo::python::BindRunner(module);
  rondo::python::BindTrainer(module);
  rondo::python::BindAdapt(module);
  rondo::python::BindFirmware(module);
  rondo::python::BindTools(module);
}
