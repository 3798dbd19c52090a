#include "compiler/targets/amd/code_object.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/EndianStream.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/tools/memory_file.h"
#include "support/text.h"

LLD_HAS_DRIVER(elf)

namespace passmill::compiler::amd {
namespace {

using namespace llvm;
using ElfFile = object::ELF64LEFile;
using SectionHeader = ElfFile::Elf_Shdr;

constexpr StringLiteral kKernelsKey = "amdhsa.kernels";

struct MetadataNote {
  // Where the header of the note's section is in the file.
  size_t header_offset;
  // MessagePack.
  StringRef blob;
};

Expected<MetadataNote> findMetadata(StringRef object) {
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
    if (blob.empty()) continue;
    const auto offset =
        static_cast<size_t>(reinterpret_cast<const char*>(&section) - object.data());
    return MetadataNote{.header_offset = offset, .blob = blob};
  }
  return compileError("the code object has no metadata");
}

// Points the object's note section at a new note, or with an empty `blob` at nothing.
void replaceNote(std::string& object, size_t header_offset, StringRef blob) {
  object.resize(alignTo(object.size(), 4));
  const size_t start = object.size();
  if (!blob.empty()) {
    raw_string_ostream out(object);
    const std::array<uint32_t, 3> header = {sizeof "AMDGPU", static_cast<uint32_t>(blob.size()),
                                            ELF::NT_AMDGPU_METADATA};
    support::endian::write_array(out, ArrayRef(header), endianness::little);
    out << StringRef("AMDGPU\0\0", 8) << blob;
    object.resize(alignTo(object.size(), 4));
  }
  auto& section = *reinterpret_cast<SectionHeader*>(&object[header_offset]);
  section.sh_offset = start;
  section.sh_size = object.size() - start;
}

// Moves all the objects' kernels into the first one's note. Readers differ in what they make of
// several notes, and some take only the first.
Error mergeNotes(MutableArrayRef<std::string> objects) {
  msgpack::Document merged;
  std::vector<size_t> header_offsets;
  for (const std::string& object : objects) {
    auto note = findMetadata(object);
    if (!note) return note.takeError();
    PASSMILL_TRY(mergeMetadata(merged, note->blob));
    header_offsets.push_back(note->header_offset);
  }
  std::string blob;
  merged.writeToBlob(blob);
  for (const auto [index, object] : enumerate(objects)) {
    replaceNote(object, header_offsets[index], index == 0 ? blob : "");
  }
  return Error::success();
}

// The back end pads the end of an object's code with a kilobyte that the GPU may prefetch. In the
// middle of a code object, the next part's code does as well.
Error dropEndPadding(std::string& object) {
  auto elf = object::ELF64LEObjectFile::create(MemoryBufferRef(object, "part"));
  if (!elf) return elf.takeError();
  for (const object::SectionRef& section : elf->sections()) {
    if (expectedToOptional(section.getName()) != ".text") continue;
    uint64_t end = 0;
    for (const object::ELFSymbolRef& symbol : elf->symbols()) {
      if (section.containsSymbol(symbol)) {
        end = std::max(end, cantFail(symbol.getValue()) + symbol.getSize());
      }
    }
    const_cast<SectionHeader*>(elf->getSection(section.getRawDataRefImpl()))->sh_size = end;
  }
  return Error::success();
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

Error mergeMetadata(msgpack::Document& merged, StringRef blob) {
  const auto merge = [](msgpack::DocNode* into, msgpack::DocNode from, msgpack::DocNode key) {
    if (into->isArray() && key.isString() && key.getString() == kKernelsKey) {
      return static_cast<int>(into->getArray().size());
    }
    return into->isMap() || into->isArray() || *into == from ? 0 : -1;
  };
  if (merged.readFromBlob(blob, /*Multi=*/false, merge)) return Error::success();
  return compileError("the parts of the module disagree in their metadata");
}

Expected<std::string> linkCodeObject(ArrayRef<StringRef> objects) {
  std::vector<std::string> inputs(objects.begin(), objects.end());
  if (inputs.size() > 1) PASSMILL_TRY(mergeNotes(inputs));
  for (std::string& input : drop_end(inputs)) PASSMILL_TRY(dropEndPadding(input));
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
  if (!metadata.readFromBlob(note->blob, /*Multi=*/false)) {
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
