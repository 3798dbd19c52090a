// Protobuf parses the descriptor of every .proto file before main, which is a tenth of a cache hit.
// Only reflection needs them, and a hit uses none. So the linker (--wrap, in CMakeLists.txt) sends
// the generated code's calls here, and the descriptors are parsed before the first reflection.
//
// Protobuf would by itself parse each when it is needed, but not safely beside a thread that is
// reading another.
#include <google/protobuf/generated_message_reflection.h>
#include <google/protobuf/message.h>

#include <mutex>
#include <vector>

namespace passmill::cli {

using google::protobuf::Metadata;
using google::protobuf::internal::DescriptorTable;

#define ADD "_ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE"
#define ASSIGN "_ZN6google8protobuf8internal17AssignDescriptorsE"
#define ASSIGN_FILE ASSIGN "PKNS1_15DescriptorTableEb"
#define ASSIGN_MESSAGE ASSIGN "PFPKNS1_15DescriptorTableEvEPSt9once_flagRKNS0_8MetadataE"

using Add = void(void* runner, const DescriptorTable* table);
using AssignFile = void(const DescriptorTable* table, bool eager);
using AssignMessage = Metadata(const DescriptorTable* (*table)(), std::once_flag* once,
                               const Metadata& metadata);

Add realAdd asm("__real_" ADD);
AssignFile realAssignFile asm("__real_" ASSIGN_FILE);
AssignMessage realAssignMessage asm("__real_" ASSIGN_MESSAGE);
// NOLINTBEGIN(misc-use-internal-linkage): the linker refers to them.
Add add asm("__wrap_" ADD);
AssignFile assignFile asm("__wrap_" ASSIGN_FILE);
AssignMessage assignMessage asm("__wrap_" ASSIGN_MESSAGE);
// NOLINTEND(misc-use-internal-linkage)

namespace {

std::vector<std::pair<void*, const DescriptorTable*>>& waiting() {
  static std::vector<std::pair<void*, const DescriptorTable*>> files;
  return files;
}

void addAll() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const auto& [runner, table] : waiting()) realAdd(runner, table);
  });
}

}  // namespace

void add(void* runner, const DescriptorTable* table) { waiting().emplace_back(runner, table); }

void assignFile(const DescriptorTable* table, bool eager) {
  addAll();
  realAssignFile(table, eager);
}

Metadata assignMessage(const DescriptorTable* (*table)(), std::once_flag* once,
                       const Metadata& metadata) {
  addAll();
  return realAssignMessage(table, once, metadata);
}

}  // namespace passmill::cli
