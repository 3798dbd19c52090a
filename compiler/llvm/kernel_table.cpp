#include "compiler/llvm/kernel_table.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/Module.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/target.h"
#include "support/text.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

// An extent of 0 is one that is not known.
Error checkBlock(const v1::Kernel& kernel, ArrayRef<uint64_t> block, uint64_t dynamic_bytes,
                 const BlockLimits& limits, StringRef target) {
  const auto beyond = [&](const Twine& need, const Twine& limit) {
    return compileError("kernel '" + kernel.name() + "' cannot be launched: it needs " + need +
                        ", and the limit " + limit);
  };
  uint64_t threads = 1;
  for (const auto [axis, extent, most] : zip(StringRef("xyz"), block, limits.extents)) {
    threads = SaturatingMultiply(threads, std::max<uint64_t>(extent, 1));
    if (extent > most) {
      return beyond(Twine(extent) + " threads along a block's " + Twine(axis),
                    "of " + target + " is " + Twine(most));
    }
  }
  if (kernel.has_max_block_threads() && threads > kernel.max_block_threads()) {
    return beyond("blocks of " + Twine(threads) + " threads",
                  "for its attributes and registers is " + Twine(kernel.max_block_threads()));
  }
  const uint64_t shared = SaturatingAdd(kernel.shared_bytes(), dynamic_bytes);
  if (shared <= limits.shared_bytes) return Error::success();
  return beyond(Twine(shared) + " bytes of workgroup memory",
                "of " + target + " is " + Twine(limits.shared_bytes));
}

StringMap<const v1::Kernel*> kernelsByName(const KernelTable& table) {
  StringMap<const v1::Kernel*> kernels;
  for (const v1::Kernel& kernel : table.kernels) kernels[kernel.name()] = &kernel;
  return kernels;
}

uint64_t knownSize(const v1::Size& size) { return std::max<int64_t>(size.constant(), 0); }

// Whether an argument moved.
bool takeOffsets(const v1::Kernel& facts, v1::Kernel& kernel) {
  if (facts.arguments_size() != kernel.arguments_size()) return false;
  bool moved = false;
  for (auto [argument, placed] : zip(*kernel.mutable_arguments(), facts.arguments())) {
    if (!argument.has_offset() || !placed.has_offset()) continue;
    moved = moved || argument.offset() != placed.offset();
    argument.set_offset(placed.offset());
  }
  return moved;
}

}  // namespace

uint64_t threadsIn(ArrayRef<unsigned> block) {
  uint64_t threads = 1;
  for (const uint64_t extent : block) threads = SaturatingMultiply(threads, extent);
  return threads;
}

void listKernels(const Module& module, const KernelAbi& abi, KernelTable& table) {
  const DataLayout& layout = module.getDataLayout();
  for (const Function& function : module) {
    if (function.isDeclaration() || !abi.isKernel(function)) continue;
    v1::Kernel& kernel = *table.kernels.Add();
    kernel.set_name(validUtf8(function.getName()));
    kernel.set_symbol(validUtf8(abi.symbolFor(function.getName())));
    for (const unsigned extent : abi.requiredBlock(function)) kernel.add_block(extent);
    if (abi.maxBlockThreads != nullptr) {
      const unsigned most = abi.maxBlockThreads(function);
      const uint64_t required = threadsIn(abi.requiredBlock(function));
      kernel.set_max_block_threads(kernel.block().empty() ? most
                                                          : std::min<uint64_t>(most, required));
    }

    uint64_t offset = 0;
    for (const Argument& parameter : function.args()) {
      v1::Argument& argument = *kernel.add_arguments();
      argument.set_name(validUtf8(parameter.getName()));
      Type* pointee = parameter.getPointeeInMemoryValueType();
      Type* type = pointee != nullptr ? pointee : parameter.getType();
      std::string type_name;
      raw_string_ostream out(type_name);
      // The names of structures are not part of a part, so they would depend on splitting.
      if (type->isAggregateType()) {
        out << "struct";
      } else {
        out << *type;
      }
      argument.set_type(validUtf8(type_name));
      if (!type->isSized()) continue;
      argument.set_size(layout.getTypeAllocSize(type));
      if (abi.argumentAlignment != nullptr) {
        offset = alignTo(offset, abi.argumentAlignment(parameter, *type));
        argument.set_offset(offset);
        offset += argument.size();
      }
    }
  }
}

void placeLaunchArguments(KernelTable& table) {
  const StringMap<const v1::Kernel*> kernels = kernelsByName(table);
  for (v1::Launch& launch : table.launches) {
    const v1::Kernel* kernel = kernels.lookup(launch.kernel());
    if (kernel == nullptr) continue;
    for (auto [given, taken] : zip(*launch.mutable_arguments(), kernel->arguments()))
      given.MergeFrom(taken);
  }
}

Error completeKernels(const KernelFacts& facts, KernelTable& table) {
  bool moved = false;
  for (v1::Kernel& kernel : table.kernels) {
    const auto found = facts.find(kernel.symbol());
    if (found == facts.end()) {
      return compileError("kernel '" + kernel.name() + "' is missing from the output");
    }
    v1::Kernel facts_only = found->second;
    moved = takeOffsets(facts_only, kernel) || moved;
    // What the front end knows of these is more exact.
    if (!kernel.block().empty()) facts_only.clear_block();
    if (!table.launches.empty() || !kernel.arguments().empty()) facts_only.clear_arguments();
    if (kernel.has_max_block_threads() &&
        facts_only.max_block_threads() > kernel.max_block_threads())
      facts_only.clear_max_block_threads();
    kernel.MergeFrom(facts_only);
  }
  if (moved) placeLaunchArguments(table);
  return Error::success();
}

Error checkLaunchable(const KernelTable& table, const Target& target) {
  const std::optional<BlockLimits>& limits = target.block_limits;
  if (!limits) return Error::success();
  for (const v1::Kernel& kernel : table.kernels) {
    const SmallVector<uint64_t, 3> block(kernel.block().begin(), kernel.block().end());
    PASSMILL_TRY(checkBlock(kernel, block, 0, *limits, target.name));
  }
  const StringMap<const v1::Kernel*> kernels = kernelsByName(table);
  for (const v1::Launch& launch : table.launches) {
    const v1::Kernel* kernel = kernels.lookup(launch.kernel());
    if (kernel == nullptr) continue;
    PASSMILL_TRY(checkBlock(*kernel, map_to_vector(launch.block(), knownSize),
                            knownSize(launch.shared_bytes()), *limits, target.name));
  }
  return Error::success();
}

}  // namespace passmill::compiler
