#include "compiler/driver/stages.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "compiler/driver/job.h"
#include "compiler/resolve/limits.h"

namespace passmill::compiler {
namespace {

using llvm::cantFail;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kModule = R"(
define i32 @twice(i32 %x) {
  %y = shl i32 %x, 1
  ret i32 %y
}
define i32 @unused() {
  ret i32 0
}
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {
  %y = call i32 @twice(i32 %n)
  store i32 %y, ptr addrspace(1) %out
  ret void
}
)";

// Without any vendor's files.
const Backends& backends() {
  static const Backends loaded(ToolFiles({}));
  return loaded;
}

worker::Job compileJob(const std::string& target, const std::string& options) {
  worker::Job job;
  job.set_kind(worker::Job::KIND_COMPILE);
  job.set_target(target);
  job.mutable_options()->set_opt_level(3);
  job.mutable_options()->set_emit(v1::EMIT_BINARY);
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(options, job.mutable_options()));
  return job;
}

v1::Limits defaultLimits() {
  v1::Limits limits;
  limits.set_nesting(resolve::kDefaultNesting);
  limits.set_output_bytes(resolve::kDefaultOutputBytes);
  return limits;
}

struct Job {
  explicit Job(const std::string& target, const std::string& options = "")
      : message(compileJob(target, options)) {}

  StageContext selectTarget() { return cantFail(compiler::selectTarget(backends(), workspace)); }

  worker::Job message;
  v1::Limits limits = defaultLimits();
  worker::Breadcrumb breadcrumb;
  Workspace workspace{message, limits, breadcrumb};
};

TEST(Stages, EachHandsTheNextWhatItsTypePromises) {
  Job job("gfx942");
  const StageContext context = job.selectTarget();
  const std::string input = kModule;

  LoadedModule loaded = cantFail(load(DecodedInput(input), context));
  const llvm::Module& ir = loaded.ir;
  EXPECT_EQ(ir.getTargetTriple().str(), "amdgcn-amd-amdhsa");

  CheckedModule checked = cantFail(check(std::move(loaded), context));
  ASSERT_EQ(checked.table.kernels.size(), 1);
  EXPECT_EQ(checked.table.kernels[0].arguments(1).offset(), 8);
  EXPECT_NE(ir.getFunction("unused"), nullptr);

  PreparedModule prepared = prepare(std::move(checked), context);
  EXPECT_EQ(ir.getFunction("unused"), nullptr);
  EXPECT_NE(ir.getFunction("twice"), nullptr);

  OptimizedModule optimized = cantFail(optimize(std::move(prepared), context));
  EXPECT_EQ(ir.getFunction("twice"), nullptr);

  Object object = cantFail(generateCode(std::move(optimized), input, context));
  EXPECT_EQ(object.table.kernels[0].registers(), 0);

  const Output output = cantFail(link({object.bytes}, std::move(object.table), context));
  EXPECT_THAT(output.bytes, StartsWith("\177ELF"));
  EXPECT_GT(output.table.kernels[0].registers(), 0);
  EXPECT_EQ(output.details.requirements().code_object_version(), 6);

  Job whole("gfx942");
  EXPECT_EQ(runJob(input, backends(), whole.workspace).result().output(), output.bytes);
}

TEST(Stages, LinkingRefusesAnObjectThatLacksAListedKernel) {
  Job job("gfx942");
  const StageContext context = job.selectTarget();
  const std::string input = kModule;
  CheckedModule checked = cantFail(check(cantFail(load(DecodedInput(input), context)), context));
  Object object = cantFail(generateCode(
      cantFail(optimize(prepare(std::move(checked), context), context)), input, context));
  v1::Kernel& other = *object.table.kernels.Add();
  other.set_name("other");
  other.set_symbol("other");
  EXPECT_EQ(toString(link({object.bytes}, std::move(object.table), context).takeError()),
            "kernel 'other' is missing from the output");
}

TEST(Stages, OnlyTheUsersPipelineRunsWhenThatIsAllTheyAskFor) {
  Job job("gfx942", R"(emit: EMIT_LLVM passes: "instnamer")");
  const std::string printed = runJob(kModule, backends(), job.workspace).result().output();
  EXPECT_THAT(printed, HasSubstr("@unused"));
  EXPECT_THAT(printed, HasSubstr("call i32 @twice"));
}

TEST(Job, AFailedReplyHasItsErrorAndTimesAndNoProduct) {
  Job job("gfx942");
  job.limits.set_output_bytes(1000);
  const v1::Result result = runJob(kModule, backends(), job.workspace).result();
  EXPECT_EQ(result.outcome(), v1::OUTCOME_LIMIT);
  ASSERT_EQ(result.diagnostics_size(), 1);
  EXPECT_THAT(result.diagnostics(0).message(), HasSubstr("--max-output-size"));
  EXPECT_GT(result.passes_size(), 0);
  EXPECT_EQ(result.output(), "");
  EXPECT_EQ(result.kernels_size(), 0);
}

TEST(Job, AnAbandonedOneNamesItsPassAndRetiresTheWorker) {
  Job job("gfx942");
  job.workspace.watch.start(Stage::kOptimize, "sroa");
  const worker::JobResult reply = abandonJob(v1::OUTCOME_CRASH, "it broke\n", job.workspace);
  EXPECT_EQ(reply.result().outcome(), v1::OUTCOME_CRASH);
  EXPECT_EQ(reply.result().diagnostics(0).message(), "it broke (in pass 'sroa' (optimize))");
  EXPECT_TRUE(reply.retire());
}

// The daemon resolves a request by these lists, and the worker must then know what it is sent.
TEST(Vendors, EveryDescribedTargetIsFoundByItsOwnVendorAlone) {
  const v1::DescribeResponse description = backends().describe();
  ASSERT_GT(description.targets_size(), 0);
  for (const v1::Target& target : description.targets()) {
    for (const Vendor* vendor : vendors()) {
      EXPECT_EQ(vendor->findTarget(target.name(), {}).has_value(), idOf(*vendor) == target.vendor())
          << target.name();
    }
  }
}

}  // namespace
}  // namespace passmill::compiler
