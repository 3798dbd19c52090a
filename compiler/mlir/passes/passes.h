// passmill's own MLIR passes.
#pragma once

#include "compiler/mlir/attributes.h"

namespace passmill::compiler::portable {

// `documentation` is the single source of 'passmill passes NAME' and of docs/passes.md, and its
// examples run as tests. An example is "before" and "after", or "unchanged", each followed by
// indented lines. Those of "after" must appear in the output in that order; "..." stands for any
// text.
struct OwnPass {
  const char* name;
  const char* summary;
  const char* documentation;
  std::unique_ptr<Pass> (*create)();
};

extern const OwnPass kBindGpuLoops;
extern const OwnPass kBufferizeTensors;
extern const OwnPass kFuseKernels;
extern const OwnPass kFuseLoops;
extern const OwnPass kLowerGroupReduce;
extern const OwnPass kLowerReductions;
extern const OwnPass kResultsToOutParams;
extern const OwnPass kShallowStore;
extern const OwnPass kShrinkGpuBuffers;

// The dialects that bufferize-tensors takes, and whether a module has work for it.
void registerTensorDialects(DialectRegistry& registry);
bool usesTensors(ModuleOp module);

// A pass on modules that is described by `Info`. `Self` has `LogicalResult transform(ModuleOp)`.
template <class Self, const OwnPass& Info>
class ModulePass : public PassWrapper<Self, OperationPass<ModuleOp>> {
 public:
  static std::unique_ptr<Pass> create() { return std::make_unique<Self>(); }

  [[nodiscard]] StringRef getArgument() const final { return Info.name; }
  [[nodiscard]] StringRef getDescription() const final { return Info.summary; }

  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<affine::AffineDialect, arith::ArithDialect, gpu::GPUDialect, math::MathDialect,
                    memref::MemRefDialect, scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  }

 protected:
  void runOnOperation() final {
    if (failed(static_cast<Self*>(this)->transform(this->getOperation())))
      this->signalPassFailure();
  }

 private:
  ModulePass() = default;
  ModulePass(const ModulePass&) = default;
  friend Self;
};

}  // namespace passmill::compiler::portable
