// Joining copies the parts line by line, except that:
//  - the names that the back end makes up, such as ".LBB0_1", and the labels of inline assembly get
//  the part's number;
//  - the header and each constant are written once, and the metadata once for all, at the end;
//  - source files are numbered anew, in the line directives and in the debug information.
#include "compiler/targets/amd/isa_text.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Support/FormatVariadic.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/amd/code_object.h"
#include "partition/amd_metadata.h"

namespace passmill::compiler::amd {
namespace {

using namespace llvm;

constexpr StringLiteral kMetadataStart = "\t.amdgpu_metadata\n";
constexpr StringLiteral kMetadataEnd = "\t.end_amdgpu_metadata\n";

Error readMetadata(StringRef text, msgpack::Document& metadata) {
  const StringRef yaml = text.rsplit(kMetadataStart).second.split(kMetadataEnd).first;
  if (metadata.fromYAML(yaml)) return Error::success();
  return compileError("the ISA's metadata is malformed");
}

bool isInName(char c) { return isAlnum(c) || c == '_' || c == '.' || c == '$'; }

bool isMadeUp(StringRef name) {
  return name.starts_with(".L") || name.starts_with("amdgpu.max_num_") ||
         name.starts_with("llvm.amdgcn.");
}

StringSet<> labelsInInlineAssembly(StringRef part) {
  StringSet<> labels;
  for (const StringRef piece : drop_begin(split(part, ";;#ASMSTART"))) {
    for (const StringRef line : split(piece.split(";;#ASMEND").first, '\n')) {
      const StringRef name = line.ltrim().take_while(isInName);
      if (!name.empty() && !isDigit(name[0]) && line.ltrim().substr(name.size()).starts_with(":"))
        labels.insert(name);
    }
  }
  return labels;
}

bool namesFile(StringRef line) {
  return line.ends_with("; DW_AT_decl_file") || line.ends_with("; DW_AT_call_file");
}

class Joiner {
 public:
  Error add(StringRef part) {
    msgpack::Document own;
    PASSMILL_TRY(readMetadata(part, own));
    own.writeToBlob(blobs_.emplace_back());

    suffix_ = ".part" + std::to_string(blobs_.size());
    file_numbers_.clear();
    sections_.clear();
    own_labels_ = labelsInInlineAssembly(part);
    const auto [code, rest] = part.rsplit(kMetadataStart);
    addLines(code);
    addLines(rest.split(kMetadataEnd).second);
    return Error::success();
  }

  Expected<std::string> finish() && {
    const absl::StatusOr<std::string> blob = partition::mergeMetadata(blobs_);
    if (!blob.ok()) return compileError(std::string(blob.status().message()));
    msgpack::Document metadata;
    metadata.readFromBlob(*blob, /*Multi=*/false);
    raw_string_ostream out(joined_);
    out << kMetadataStart;
    metadata.toYAML(out);
    out << '\n' << kMetadataEnd;
    return std::move(joined_);
  }

 private:
  void addLines(StringRef text) {
    while (!text.empty()) {
      const auto [line, rest] = text.split('\n');
      text = rest;
      if (line.starts_with("\t.type\t") && line.contains(",@object")) {
        const StringRef name = line.split(",@object").first.split("\t.type\t").second;
        if (!isMadeUp(name) && !variables_.insert(name).second) {
          text = text.split(("\t.size\t" + name + ",").str()).second.split('\n').second;
          continue;
        }
      }
      addLine(line);
    }
  }

  void addLine(StringRef line) {
    if (line.starts_with("\t.amdgcn_target") || line.starts_with("\t.amdhsa_code_object_version") ||
        line.starts_with("\t.ident\t") || line.starts_with("\t.file\t\"")) {
      if (headers_.insert(line).second) joined_ += line.str() + "\n";
    } else if (line.starts_with("\t.file\t")) {
      addFile(line.split("\t.file\t").second);
    } else if (line.starts_with("\t.loc\t") || (section_ == ".debug_info" && namesFile(line))) {
      const auto [directive, operands] = line.drop_front().split('\t');
      const auto [number, rest] = operands.split(' ');
      joined_ += formatv("\t{0}\t{1} {2}\n", directive, file_numbers_.lookup(number), rest);
    } else if (line.starts_with("\t.section\t")) {
      addRenamed(line);
      section_ = line.split("\t.section\t").second.split(',').first;
      if (section_.starts_with(".debug_") && sections_.insert(section_).second)
        addRenamed((".L" + section_ + ":").str());
    } else if (line.starts_with("\t.long\t.debug_")) {
      // An offset into this part's share of a section.
      addRenamed(("\t.long\t.L" + line.split("\t.long\t").second).str());
    } else if (line.starts_with("\t.asci")) {
      joined_ += line.str() + "\n";
    } else {
      addRenamed(line);
    }
  }

  void addFile(StringRef operands) {
    const auto [number, file] = operands.split(' ');
    // Only DWARF 5 has a file 0, and then the first part begins with it.
    if (files_.empty() && number == "0") next_file_ = 0;
    const auto [entry, added] = files_.try_emplace(file, next_file_);
    file_numbers_[number] = entry->second;
    if (added) joined_ += ("\t.file\t" + Twine(next_file_++) + " " + file + "\n").str();
  }

  void addRenamed(StringRef line) {
    while (!line.empty()) {
      const StringRef name = line.take_while(isInName);
      const StringRef piece = name.empty() ? line.take_front() : name;
      joined_ += piece;
      if (isMadeUp(name) || own_labels_.contains(name)) joined_ += suffix_;
      line = line.drop_front(piece.size());
    }
    joined_ += '\n';
  }

  std::string joined_;
  std::string suffix_;
  // Each part's metadata, in MessagePack.
  std::vector<std::string> blobs_;
  StringRef section_;
  StringSet<> sections_;
  StringSet<> own_labels_;
  StringSet<> headers_;
  StringSet<> variables_;
  StringMap<unsigned> files_;
  StringMap<unsigned> file_numbers_;
  unsigned next_file_ = 1;
};

}  // namespace

Expected<std::string> joinIsa(ArrayRef<StringRef> parts) {
  if (parts.size() == 1) return parts.front().str();
  Joiner joiner;
  for (const StringRef part : parts) PASSMILL_TRY(joiner.add(part));
  return std::move(joiner).finish();
}

Expected<KernelFacts> readIsaText(StringRef text) {
  msgpack::Document metadata;
  PASSMILL_TRY(readMetadata(text, metadata));
  return kernelsInMetadata(metadata);
}

}  // namespace passmill::compiler::amd
