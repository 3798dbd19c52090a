#include "compiler/driver/backends.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/InitializePasses.h>
#include <llvm/PassRegistry.h>

#include "compiler/llvm/allowed_passes.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/mlir/front_end.h"
#include "support/text.h"

namespace passmill::compiler {

Backends::Backends(ToolFiles files) {
  for (const Vendor* vendor : vendors()) loaded_.push_back({vendor, vendor->load(files)});
  fingerprint_ = files.fingerprint();
  // The back end's timing rows take their names from the registry.
  llvm::PassRegistry& registry = *llvm::PassRegistry::getPassRegistry();
  llvm::initializeCore(registry);
  llvm::initializeCodeGen(registry);
  llvm::initializeScalarOpts(registry);
  llvm::initializeTransformUtils(registry);
  llvm::initializeVectorization(registry);
}

std::vector<std::string> Backends::programs() const {
  std::vector<std::string> programs;
  for (const LoadedVendor& loaded : loaded_)
    llvm::append_range(programs, loaded.backend->programs());
  return programs;
}

v1::DescribeResponse Backends::describe() const {
  v1::DescribeResponse description;
  description.set_version(PASSMILL_VERSION);
  description.set_toolchain(fingerprint_);
  v1::Component& llvm = *description.add_components();
  llvm.set_name("LLVM");
  llvm.set_found(true);
  llvm.set_version(LLVM_VERSION_STRING);
  llvm.set_detail(LLVM_VERSION_STRING);
  for (const auto& [vendor, backend] : loaded_) {
    const int others = description.targets_size();
    backend->describe(description);
    for (v1::Target& target : llvm::drop_begin(*description.mutable_targets(), others))
      target.set_vendor(idOf(*vendor));
  }
  for (v1::Component& component : *description.mutable_components()) {
    component.set_detail(validUtf8(component.detail()));
  }
  describeLlvmPasses(description);
  describeMlirPasses(description);
  describeBackendOptions(description);
  return description;
}

}  // namespace passmill::compiler
