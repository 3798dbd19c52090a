#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include "toolchain/tool.h"

namespace passmill::toolchain {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

const std::string kCicc =
    "--c++17 --static-host-stub --device-hidden-visibility --gnu_version=120200 "
    "--display_error_number --orig_src_file_name ../src/a.cu --orig_src_path_name /home/src/a.cu "
    "--allow_managed -arch compute_80 -m64 --no-version-ident -ftz=0 -prec_div=1 -fmad=1 "
    "--include_file_name a.fatbin.c -tused --module_id_file_name a.module_id --gen_c_file_name a.c "
    "--stub_file_name a.stub.c --gen_device_file_name a.gpu a.ii -o a.ptx ";
const std::string kPtxas = "-arch=sm_80 -m64 a.ptx -o a.cubin ";
const std::string kClang =
    "-cc1 -triple amdgcn-amd-amdhsa -aux-triple x86_64-pc-linux-gnu -O3 -Werror=atomic-alignment "
    "-emit-obj -disable-free -clear-ast-before-backend -main-file-name a.hip -fcuda-is-device "
    "-mllvm -amdgpu-internalize-symbols -target-cpu gfx90a -target-sdk-version=12.9 "
    "-fno-dwarf-directory-asm -debug-info-kind=constructor -fgnuc-version=4.2.1 "
    "-fskip-odr-check-in-gmf "
    "-cuid=1036a8b7 -o a.o -x ir a.ll ";
const Words kFiles = {"a.module_id", "a.c",     "a.stub.c", "a.gpu", "a.ii",
                      "a.ptx",       "a.cubin", "a.o",      "a.ll"};

// Empty if the line is portable.
std::string problem(ToolKind kind, const std::string& line, const Words& files = kFiles) {
  const Words arguments = absl::StrSplit(line, ' ', absl::SkipEmpty());
  return std::string(checkArguments(kind, arguments, files).message());
}

TEST(CheckArguments, PassesTheDriversLinesAndOptionsThatItDoesNotKnow) {
  for (const char* more :
       {"", "--device-c", "--gen_module_id_file", "--diag_suppress=177",
        "-fast-math -maxreg 64 -split-compile 2", "--extended-lambda --new-in-14"}) {
    EXPECT_EQ(problem(ToolKind::kCicc, kCicc + more), "") << more;
  }
  for (const char* more : {"", "-v --generate-line-info -g", "--def-load-cache ca --warn-on-spills",
                           "--output-file a.o", "--new-in-14=1"}) {
    EXPECT_EQ(problem(ToolKind::kPtxas, kPtxas + more), "") << more;
  }
  for (const char* more :
       {"", "-mllvm --lsr-drop-solution=1", "-mllvm -amdgpu-load-store-vectorizer=0",
        "-mllvm -amdgpu-sched-strategy=max-ilp", "-Wmissing-include-dirs -Rpass=.*",
        "-fclang-abi-compat=17 -mcode-object-version=5 -fnew-in-23", "-fdebug-compilation-dir=."}) {
    EXPECT_EQ(problem(ToolKind::kClang, kClang + more), "") << more;
  }
}

TEST(CheckArguments, RefusesClangOptionsThatLoadCodeOrNameFiles) {
  for (const std::string option : {"-load",
                                   "-fpass-plugin=p",
                                   "-fplugin=p",
                                   "-add-plugin",
                                   "@more",
                                   "-fprofile-sample-use=p",
                                   "-fprofile-instrument-use-path=p",
                                   "-fsanitize-ignorelist=p",
                                   "-opt-record-file",
                                   "-fsanitize-coverage-allowlist=p",
                                   "-split-dwarf-output",
                                   "-stack-usage-file",
                                   "-ftime-trace=p",
                                   "-ftime-report",
                                   "-save-temps=obj",
                                   "-fthinlto-index=p",
                                   "-fbasic-block-sections=list=p",
                                   "-working-directory",
                                   "-mlink-builtin-bitcode",
                                   "-fnew=weights.txt",
                                   "-fnew=/tmp/p",
                                   "b.ll",
                                   "-o"}) {
    EXPECT_THAT(problem(ToolKind::kClang, kClang + option + " p"), HasSubstr(option));
  }
  for (const std::string option :
       {"-load=p", "--load-pass-plugin=p", "-info-output-file=1", "-exec-on-ir-change=p",
        "-ir-dump-directory=p", "-chr-function-list=p", "-inliner-interactive-channel-base=p",
        "-attributor-dump-dep-graph", "-view-slp-tree", "-print-changed=diff", "-use-ctx-profile=p",
        "-time-passes", "@more"}) {
    EXPECT_THAT(problem(ToolKind::kClang, (kClang + "-mllvm ").append(option)), HasSubstr(option));
  }
}

TEST(CheckArguments, TakesOnlyClangsBackEndForAGpu) {
  EXPECT_THAT(problem(ToolKind::kClang, kClang + "-x c++ a.ll"), HasSubstr("another language"));
  EXPECT_THAT(problem(ToolKind::kClang, kClang + "-triple x86_64-linux"), HasSubstr("no GPU"));
  EXPECT_THAT(problem(ToolKind::kClang, "-c " + kClang), HasSubstr("only Clang's back end"));
  EXPECT_THAT(problem(ToolKind::kClang, "-cc1 -triple amdgcn-- -o a.o a.ll"), HasSubstr("-x ir"));
}

TEST(CheckArguments, AnOptionCannotHideAsTheTextOfAnother) {
  EXPECT_NE(problem(ToolKind::kClang, kClang + "-target-abi -main-file-name -fpass-plugin=p"), "");
  EXPECT_NE(problem(ToolKind::kCicc, kCicc + "--orig_src_file_name @more"), "");
}

TEST(CheckArguments, RefusesNvidiasOptionsThatReachOutsideTheCall) {
  for (const std::string option :
       {"-g", "-generate-line-info", "-show-src", "-olto", "-lto", "-nvvmir-library",
        "--preinclude", "--use_pch", "--stub_file_name", "--device-time-trace", "-jobserver",
        "-keep", "-split-compile"}) {
    EXPECT_THAT(problem(ToolKind::kCicc, kCicc + option + " 0"), HasSubstr(option));
  }
  EXPECT_THAT(problem(ToolKind::kCicc, kCicc + "-Xllc -info-output-file=p"), HasSubstr("-info"));
  for (const std::string option :
       {"-optf", "--options-file=p", "-o", "-split-compile=0", "/a.ptx"}) {
    EXPECT_THAT(problem(ToolKind::kPtxas, kPtxas + option + " p"), HasSubstr(option));
  }
  EXPECT_EQ(problem(ToolKind::kPtxas, "a.ptx"), "-o is missing");
}

TEST(CheckCall, LineTablesArePortableIfEveryFileHasItsFullPath) {
  const auto passes = [](const std::string& source) {
    const ToolCall call{.arguments = {"-generate-line-info", "a.ii", "-o", "a.ptx"},
                        .inputs = {{"a.ii", source}, {"a.module_id", "_id"}},
                        .outputs = {"a.ptx"}};
    return checkCall(ToolKind::kCicc, call).ok();
  };
  const std::string full = "# 0 \"/src/a.cu\"\n# 0 \"<built-in>\"\n#pragma once\nint a;\n";
  EXPECT_TRUE(passes(full));
  EXPECT_FALSE(passes(full + "# 1 \"../b.h\" 1"));
  EXPECT_FALSE(passes("int b;\n" + full));
}

TEST(CheckArguments, FilesHavePlainNames) {
  for (const char* name : {"", "..", "../a", "/a", "-load", "@a", "libm.so.6"}) {
    EXPECT_THAT(problem(ToolKind::kPtxas, kPtxas, {"a.ptx", "a.cubin", name}),
                HasSubstr("not a plain name"));
  }
}

}  // namespace
}  // namespace passmill::toolchain
