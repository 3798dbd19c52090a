#include "compiler/targets/amd/code_object.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Plugins/PassPlugin.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/tools/memory_file.h"
#include "partition/ir_text.h"
#include "support/text.h"

LLD_HAS_DRIVER(elf)

// lld calls this where it would initialize a back end. See vendor.cmake.
extern "C" void passmillSkipBackEnd() {}

// lld's link-time optimizer, which no job runs, asks for this. LLVM's own would link all of Polly.
llvm::PassPluginLibraryInfo getPollyPluginInfo() {  // NOLINT(misc-use-internal-linkage)
  return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder&) {}};
}

namespace passmill::compiler::amd {
namespace {

using namespace llvm;
using ElfFile = object::ELF64LEFile;
using SectionHeader = ElfFile::Elf_Shdr;

constexpr StringLiteral kKernelsKey = "amdhsa.kernels";

// In MessagePack.
Expected<StringRef> findMetadata(StringRef object) {
  auto elf = ElfFile::create(object);
  if (!elf) return elf.takeError();
  auto sections = elf->sections();
  if (!sections) return sections.takeError();
  for (const SectionHeader& section : *sections) {
    if (section.sh_type != ELF::SHT_NOTE) continue;
    Error error = Error::success();
    StringRef blob;
    for (const auto& note : elf->notes(section, error)) {
      if (note.getType() == ELF::NT_AMDGPU_METADATA) blob = note.getDescAsStringRef(4);
    }
    if (error) return error;
    if (!blob.empty()) return blob;
  }
  return compileError("the code object has no metadata");
}

// lld reads the objects from one archive, since there may be more of them than descriptors.
std::string makeArchive(ArrayRef<std::string> objects) {
  std::string archive = "!<arch>\n";
  raw_string_ostream out(archive);
  for (const auto [index, object] : enumerate(objects)) {
    out << left_justify("part" + std::to_string(index) + "/", 48)
        << left_justify(std::to_string(object.size()), 10) << "`\n"
        << object << (object.size() % 2 == 0 ? "" : "\n");
  }
  return archive;
}

}  // namespace

KernelFacts kernelsInMetadata(msgpack::Document& metadata) {
  KernelFacts facts;
  auto& root = metadata.getRoot().getMap(/*Convert=*/true);
  for (msgpack::DocNode& entry : root[kKernelsKey].getArray(/*Convert=*/true)) {
    auto& fields = entry.getMap(/*Convert=*/true);
    const auto number = [&](StringRef key) -> uint64_t {
      const msgpack::DocNode& node = fields[key];
      return !node.isEmpty() && node.getKind() == msgpack::Type::UInt ? node.getUInt() : 0;
    };
    v1::Kernel& kernel = facts[validUtf8(fields[".name"].toString())];
    kernel.set_registers(number(".vgpr_count"));
    kernel.set_scalar_registers(number(".sgpr_count"));
    kernel.set_spills(number(".vgpr_spill_count") + number(".sgpr_spill_count"));
    kernel.set_shared_bytes(number(".group_segment_fixed_size"));
    kernel.set_scratch_bytes(number(".private_segment_fixed_size"));
    kernel.set_max_block_threads(number(".max_flat_workgroup_size"));
  }
  return facts;
}

Expected<std::string> linkCodeObject(ArrayRef<StringRef> objects) {
  std::vector<std::string> inputs(objects.begin(), objects.end());
  if (inputs.size() > 1) {
    const absl::Status prepared = partition::prepareForLink(inputs);
    if (!prepared.ok()) return compileError(std::string(prepared.message()));
  }
  auto archive = MemoryFile::create(makeArchive(inputs));
  if (!archive) return archive.takeError();
  auto output = MemoryFile::create();
  if (!output) return output.takeError();

  // Given a path, lld wants to create a file beside it. So it writes to standard output.
  const UniqueFd standard_output(dup(STDOUT_FILENO));
  dup2(output->fd(), STDOUT_FILENO);
  std::string log;
  raw_string_ostream errors(log);
  const lld::Result linked =
      lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--no-dependent-libraries",
                    "--threads=1", "--whole-archive", archive->path().c_str(), "-o", "-"},
                   errors, errors, {{lld::Gnu, &lld::elf::link}});
  outs().flush();
  dup2(standard_output.get(), STDOUT_FILENO);
  if (!linked.canRunAgain) reportFatalUsageError(Twine(log));
  if (linked.retCode != 0) return compileError(StringRef(log).rtrim());
  return output->read();
}

Expected<KernelFacts> readCodeObject(StringRef code_object) {
  auto note = findMetadata(code_object);
  if (!note) return note.takeError();
  msgpack::Document metadata;
  if (!metadata.readFromBlob(*note, /*Multi=*/false)) {
    return compileError("the code object's metadata is malformed");
  }
  auto elf = object::ELF64LEObjectFile::create(MemoryBufferRef(code_object, "code object"));
  if (!elf) return elf.takeError();
  // The loader sees only these.
  StringSet<> defined;
  for (const object::ELFSymbolRef& symbol : elf->getDynamicSymbolIterators()) {
    const std::optional<StringRef> name = expectedToOptional(symbol.getName());
    if (name && symbol.getSize() > 0) defined.insert(validUtf8(*name));
  }
  KernelFacts facts = kernelsInMetadata(metadata);
  std::erase_if(facts, [&](const auto& kernel) {
    return !defined.contains(kernel.first) || !defined.contains(kernel.first + ".kd");
  });
  return facts;
}

}  // namespace passmill::compiler::amd
