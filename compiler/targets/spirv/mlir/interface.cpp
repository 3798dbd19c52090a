#include "compiler/targets/spirv/mlir/interface.h"

#include "compiler/mlir/buffer_layout.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"

namespace passmill::compiler::portable {
namespace {

// The least maxPushConstantsSize that Vulkan allows a device.
constexpr uint32_t kMaxPushConstantBytes = 128;

// Whether every function that launches the kernel promises buffers that do not overlap.
bool hasDisjointBuffers(const std::string& kernel, const KernelTable& table) {
  return llvm::all_of(table.launches, [&](const v1::Launch& launch) {
    return launch.kernel() != kernel ||
           llvm::any_of(table.functions, [&](const v1::Function& function) {
             return function.name() == launch.function() && function.disjoint_buffers();
           });
  });
}

// Whether a launch gives the kernel this argument's buffer as another argument too.
bool isPassedTwice(const std::string& kernel, unsigned position, const KernelTable& table) {
  return llvm::any_of(table.launches, [&](const v1::Launch& launch) {
    return launch.kernel() == kernel &&
           llvm::count_if(launch.arguments(), [&](const v1::Argument& other) {
             return other.value() == launch.arguments(static_cast<int>(position)).value();
           }) > 1;
  });
}

// Whether a barrier may have to show one thread what another stored to a buffer.
bool storesBeforeBarrier(spirv::FuncOp entry) {
  bool stored = false;
  for (Operation& outer : entry.getOps()) {
    bool waits = false;
    outer.walk([&](Operation* op) {
      waits |= isa<spirv::ControlBarrierOp>(op);
      const bool writes = isa<spirv::StoreOp>(op) || isAtomicInstruction(op);
      stored |= writes && cast<spirv::PointerType>(op->getOperand(0).getType()).getStorageClass() ==
                              spirv::StorageClass::StorageBuffer;
    });
    if (stored && waits) return true;
  }
  return false;
}

bool isOnlyLoaded(Value pointer) {
  return llvm::all_of(pointer.getUsers(), [](Operation* user) {
    return isa<spirv::LoadOp>(user) ||
           (isa<spirv::AccessChainOp>(user) && isOnlyLoaded(user->getResult(0)));
  });
}

struct Binding {
  // The argument and its twins, less those that nothing uses.
  SmallVector<BlockArgument> variables;
  // It may be the same memory as another that has this too.
  bool may_overlap = false;
  bool written = false;
};

Binding bindingOf(spirv::FuncOp entry, unsigned position, const DeclaredArguments& declared,
                  bool disjoint) {
  Binding binding = {.variables = {entry.getArgument(position)},
                     .may_overlap = !disjoint && !declared.noalias.contains(position)};
  for (const auto [twin, buffer] : llvm::enumerate(declared.twins)) {
    if (buffer == position)
      binding.variables.push_back(entry.getArgument(declared.types.size() + twin));
  }
  if (binding.variables.size() > 1)
    llvm::erase_if(binding.variables, [](Value variable) { return variable.use_empty(); });
  binding.written = !llvm::all_of(binding.variables, isOnlyLoaded);
  return binding;
}

void declareBindings(spirv::FuncOp entry, ArrayRef<Binding> bindings, const std::string& prefix,
                     Builder& inside) {
  Builder outside(entry.getLoc(), entry);
  const bool coherent = storesBeforeBarrier(entry);
  const bool writes_overlap = llvm::any_of(
      bindings, [](const Binding& binding) { return binding.written && binding.may_overlap; });
  for (const auto [number, binding] : llvm::enumerate(bindings)) {
    // A driver takes NonWritable to mean that the memory does not change, through any variable.
    const bool changes = binding.written || (binding.may_overlap && writes_overlap);
    for (BlockArgument argument : binding.variables) {
      auto variable = spirv::GlobalVariableOp::create(
          outside, argument.getType(), prefix + "arg" + std::to_string(argument.getArgNumber()), 0,
          number);
      // Otherwise a driver takes different variables not to overlap, and threads not to share them.
      if (binding.may_overlap || (changes && binding.variables.size() > 1))
        variable->setAttr("aliased", outside.getUnitAttr());
      if (coherent && changes) variable->setAttr("coherent", outside.getUnitAttr());
      if (!changes && variable.storageClass() == spirv::StorageClass::StorageBuffer)
        variable->setAttr("non_writable", outside.getUnitAttr());
      argument.replaceAllUsesWith(spirv::AddressOfOp::create(inside, variable));
    }
  }
}

struct Constant {
  BlockArgument argument;
  Type type;
  uint32_t bytes;
  uint32_t offset = 0;
};

// Returns the size of them all.
uint32_t layOut(MutableArrayRef<Constant> constants) {
  uint32_t end = 0;
  for (Constant& constant : constants) {
    constant.offset = llvm::alignTo(end, constant.bytes);
    end = constant.offset + constant.bytes;
  }
  return end;
}

// In order if they fit so. Otherwise without those that the kernel never reads, and then without
// padding.
LogicalResult fit(SmallVector<Constant>& constants, spirv::FuncOp entry) {
  if (layOut(constants) <= kMaxPushConstantBytes) return success();
  llvm::erase_if(constants, [](const Constant& constant) { return constant.argument.use_empty(); });
  if (layOut(constants) <= kMaxPushConstantBytes) return success();
  llvm::sort(constants, [](const Constant& a, const Constant& b) {
    return std::pair(b.bytes, a.offset) < std::pair(a.bytes, b.offset);
  });
  const uint32_t bytes = layOut(constants);
  if (bytes <= kMaxPushConstantBytes) return success();
  return entry.emitError("kernel '")
         << entry.getName() << "' reads " << bytes << " bytes of push constants, and the limit is "
         << kMaxPushConstantBytes << " (maxPushConstantsSize); give its buffers static strides, or "
         << "pass scalars in a buffer";
}

// What the names of a kernel's variables start with, and no other name in the module does.
std::string freePrefix(spirv::FuncOp entry) {
  std::string prefix = entry.getName().str() + ".";
  const auto hasPrefix = [&](Operation& op) {
    auto symbol = dyn_cast<SymbolOpInterface>(op);
    return symbol && symbol.getName().starts_with(prefix);
  };
  while (llvm::any_of(*entry->getBlock(), hasPrefix)) prefix += ".";
  return prefix;
}

void loadConstants(spirv::FuncOp entry, ArrayRef<Constant> constants, const std::string& prefix,
                   Builder& inside) {
  if (llvm::all_of(constants, [](const Constant& one) { return one.argument.use_empty(); })) return;
  Builder outside(entry.getLoc(), entry);
  const auto members = spirv::StructType::get(
      llvm::map_to_vector(constants, [](const Constant& one) { return one.type; }),
      llvm::map_to_vector(constants, [](const Constant& one) { return one.offset; }));
  const Value block = spirv::AddressOfOp::create(
      inside, spirv::GlobalVariableOp::create(
                  outside, spirv::PointerType::get(members, spirv::StorageClass::PushConstant),
                  prefix + "constants", FlatSymbolRefAttr()));
  for (const auto [index, constant] : llvm::enumerate(constants)) {
    const Value member = spirv::ConstantOp::create(
        inside, inside.getI32Type(), inside.getI32IntegerAttr(static_cast<int32_t>(index)));
    Value value =
        spirv::LoadOp::create(inside, spirv::AccessChainOp::create(inside, block, member));
    if (value.getType() != constant.argument.getType()) {
      value = spirv::INotEqualOp::create(
          inside, value, spirv::ConstantOp::getZero(value.getType(), entry.getLoc(), inside));
    }
    Value(constant.argument).replaceAllUsesWith(value);
  }
}

// The elements of a uniform buffer lie a multiple of 16 bytes apart.
bool suitsUniformBuffer(Type type) {
  if (const auto members = dyn_cast<spirv::StructType>(type))
    return llvm::all_of(members.getElementTypes(), suitsUniformBuffer);
  const auto array = dyn_cast<spirv::ArrayType>(type);
  return array ? array.getArrayStride() % 16 == 0 : !isa<spirv::RuntimeArrayType>(type);
}

bool canBePassed(Type type) {
  if (const auto pointer = dyn_cast<spirv::PointerType>(type)) {
    using enum spirv::StorageClass;
    const spirv::StorageClass space = pointer.getStorageClass();
    return space == StorageBuffer || space == UniformConstant ||
           (space == Uniform && suitsUniformBuffer(pointer.getPointeeType()));
  }
  return type.isIntOrFloat() || (isa<VectorType>(type) && !getElementTypeOrSelf(type).isInteger(1));
}

// An argument that has no place goes from the kernel and from its launches.
void dropUnplaced(v1::Kernel& kernel, KernelTable& table) {
  for (int index = kernel.arguments_size() - 1; index >= 0; --index) {
    if (kernel.arguments(index).has_binding() || kernel.arguments(index).has_offset()) continue;
    kernel.mutable_arguments()->DeleteSubrange(index, 1);
    for (v1::Launch& launch : table.launches) {
      if (launch.kernel() == kernel.name()) launch.mutable_arguments()->DeleteSubrange(index, 1);
    }
  }
}

}  // namespace

bool isAtomicInstruction(Operation* op) {
  return op->getName().getStringRef().starts_with("spirv.Atomic");
}

LogicalResult lowerInterface(spirv::FuncOp entry, const DeclaredArguments& declared,
                             v1::Kernel& kernel, KernelTable& table) {
  Builder inside = Builder::atBlockBegin(entry.getLoc(), &entry.front());
  const bool disjoint = hasDisjointBuffers(kernel.name(), table);
  const std::string prefix = freePrefix(entry);
  SmallVector<Constant> constants;
  SmallVector<Binding> bindings;
  for (const BlockArgument argument : entry.getArguments().drop_back(declared.twins.size())) {
    const Type type = argument.getType();
    if (!canBePassed(type)) {
      return emitError(argument.getLoc(), "kernel '")
             << entry.getName() << "' takes " << type << ", which a Vulkan host cannot pass";
    }
    v1::Argument& listed = *kernel.add_arguments();
    if (!isa<spirv::PointerType>(type)) {
      // A boolean has no size.
      const Type stored = type.isInteger(1) ? inside.getI32Type() : type;
      constants.push_back({argument, stored, bytesOf(stored, kSpirvIndexBits)});
      continue;
    }
    listed.set_type("buffer");
    listed.set_set(0);
    listed.set_binding(bindings.size());
    const unsigned position = argument.getArgNumber();
    bindings.push_back(bindingOf(entry, position, declared,
                                 disjoint && !isPassedTwice(kernel.name(), position, table)));
  }
  declareBindings(entry, bindings, prefix, inside);

  if (failed(fit(constants, entry))) return failure();
  loadConstants(entry, constants, prefix, inside);
  for (const Constant& constant : constants) {
    const unsigned index = constant.argument.getArgNumber();
    v1::Argument& listed = *kernel.mutable_arguments(static_cast<int>(index));
    llvm::raw_string_ostream(*listed.mutable_type())
        << (index < declared.types.size() && isEmulated(declared.types[index])
                ? declared.types[index]
                : constant.type);
    listed.set_offset(constant.offset);
    listed.set_size(constant.bytes);
  }
  dropUnplaced(kernel, table);
  entry.front().eraseArguments(0, entry.getNumArguments());
  entry.removeArgAttrsAttr();
  entry.setType(inside.getFunctionType({}, {}));
  return success();
}

}  // namespace passmill::compiler::portable
