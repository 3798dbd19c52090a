// A flag of `clang -cc1` is of one of three kinds. Most have done their work once there is IR,
// which carries what they mean for the back end. A few configure the optimizer or the back end, and
// become options of the request. The rest, known or not, keep the command local.
#include "client/launcher/device_flags.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "client/launcher/local_runs.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

// The next word is their value.
constexpr const char* kDoneWithValue = R"(
  -D -F -I -MT -U -aux-target-cpu -aux-target-feature -aux-triple -c-isystem -cxx-isystem
  -dependency-file -dumpdir -fdiagnostics-format -fdiagnostics-show-category -ferror-limit
  -fmax-type-align -ftabstop -idirafter -imacros -include -internal-externc-isystem
  -internal-isystem -iprefix -iquote -isysroot -isystem -ivfsoverlay -iwithprefix
  -iwithprefixbefore -main-file-name -mlink-builtin-bitcode -mrelocation-model -o -pic-level
  -resource-dir -source-date-epoch -stack-protector -stack-protector-buffer-size -triple)";

// With a '*', all that start so. -fNAME stands for -fno-NAME too.
constexpr const char* kDone = R"(
  --gpu-max-threads-per-block=* --offload-new-driver -D* -I* -MP -S -U* -W* -cc1
  -clear-ast-before-backend -complex-range=* -cuid=* -debug-info-kind=* -debug-info-macro
  -debugger-tuning=gdb -disable-free -disable-llvm-verifier -discard-value-names -dwarf-version=*
  -emit-obj -faddrsig -faligned-allocation -fallow-half-arguments-and-returns
  -fapply-global-visibility-to-externs -fapprox-func -fatomic-* -fautolink -fbracket-depth*
  -fbuiltin* -fcaret-diagnostics* -fcf-protection* -fchar8_t -fcolor-diagnostics -fcommon
  -fconstexpr-* -fcoroutines -fcoverage-compilation-dir=* -fcoverage-prefix-map=*
  -fcuda-allow-variadic-functions -fcuda-approx-transcendentals -fcuda-host-device-constexpr
  -fcuda-is-device -fcuda-short-ptr -fcx-* -fcxx-exceptions -fcxx-modules -fdata-sections
  -fdebug-compilation-dir=* -fdebug-prefix-map=* -fdeclspec -fdelete-null-pointer-checks
  -fdenormal-fp-math* -fdeprecated-macro -fdiagnostics-* -fdwarf-directory-asm -fdwarf2-cfi-asm
  -felide-constructors -fexceptions -ffast-math -ffile-reproducible -ffinite-loops
  -ffinite-math-only -ffp-exception-behavior=ignore -ffreestanding -ffunction-sections
  -fgnu-keywords -fgnuc-version=* -fgpu-allow-device-init -fgpu-approx-transcendentals
  -fgpu-default-stream=* -fgpu-defer-diag -fgpu-exclude-wrong-side-overloads
  -fhalf-no-semantic-interposition -fhip-fp32-correctly-rounded-divide-sqrt -fhip-kernel-arg-name
  -fhip-new-launch-api -fimplicit-modules -finline -finline-functions -finline-hint-functions
  -fjump-tables -flax-vector-conversions* -fmacro-backtrace-limit* -fmacro-prefix-map=*
  -fmath-errno -fmerge-all-constants -fmessage-length=* -fms-extensions -fnew-alignment=*
  -foffload-implicit-host-device-templates -foffload-uniform-block -foperator-names
  -foptimize-sibling-calls -fplt -freciprocal-math -frounding-math -frtti -fsemantic-interposition
  -fshort-enums -fshow-* -fsigned-char -fsigned-zeros -fsized-deallocation -fskip-odr-check-in-gmf
  -fspell-checking* -fstack-clash-protection -fstrict-* -ftemplate-* -fthreadsafe-statics
  -ftrigraphs -ftrivial-auto-var-init=* -funroll-loops -funsafe-math-optimizations
  -funwind-tables=* -fuse-cxa-atexit -fuse-init-array -fvisibility* -fwrapv* -gkey-instructions
  -mcode-object-version=* -mconstructor-aliases -menable-no-infs -menable-no-nans
  -mframe-pointer=* -mreassociate -munsafe-fp-atomics -no-integrated-as -nobuiltininc -nogpulib
  -nostdinc++ -nostdsysteminc -pedantic -pedantic-errors -pic-is-pie -pthread -relaxed-aliasing
  -std=* -stdlib=* -sys-header-deps -target-sdk-version=* -vectorize-loops -vectorize-slp -w)";

// The object that lld gets is machine code, so the options for its optimizer do nothing.
constexpr const char* kLldFlags = R"(
  --lto-* --no-undefined --no-whole-archive --whole-archive -flavor -m -o -plugin-opt=* -shared
  elf64_amdgpu gnu)";

bool isListed(const char* list, const std::string& word) {
  const std::string positive = word.starts_with("-fno-") ? "-f" + word.substr(5) : word;
  const auto entries = absl::StrSplit(list, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  return std::any_of(entries.begin(), entries.end(), [&](absl::string_view entry) {
    return absl::ConsumeSuffix(&entry, "*") ? absl::StartsWith(positive, entry) : positive == entry;
  });
}

absl::Status unknown(const std::string& flag) {
  return runLocally(kUnknownFlag, "the service cannot honour '" + flag + "'");
}

class Translation {
 public:
  Translation(const Command& job, v1::Options& options)
      : job_(job), options_(options), nvidia_(valueOf(job, "-triple") == "nvptx64-nvidia-cuda") {
    if (!nvidia_) return;
    options_.set_fp_contract(v1::FP_CONTRACT_FAST);
    // That is what libdevice is told when nobody says.
    options_.add_backend_options("nvvm-reflect-add=__CUDA_PREC_SQRT=0");
  }

  // Returns the target.
  absl::StatusOr<std::string> run() {
    if (!nvidia_ && valueOf(job_, "-triple") != "amdgcn-amd-amdhsa") {
      return unknown("-triple " + valueOf(job_, "-triple"));
    }
    for (size_t at = 1; at < job_.size(); ++at) {
      const std::string& word = job_[at];
      if (word == "-x") {
        // The language, and the source.
        at += 2;
      } else if (at + 1 < job_.size() && takeWithValue(word, job_[at + 1])) {
        ++at;
      } else if (!take(word)) {
        return unknown(word);
      }
    }
    if (absl::Status status = setLevel(); !status.ok()) return status;
    if (!nvidia_) {
      options_.add_backend_options(internalize_ && level_ != "0"
                                       ? "amdgpu-internalize-symbols=true"
                                       : "amdgpu-internalize-symbols=false");
    }
    for (const std::string& setting : settings_) chip_ += setting;
    return chip_;
  }

 private:
  bool takeWithValue(const std::string& flag, const std::string& value) {
    if (flag == "-target-cpu") {
      chip_ = value;
    } else if (flag == "-target-feature") {
      takeFeature(value);
    } else if (flag == "-mllvm") {
      // The service refuses those that it does not know.
      internalize_ |= value == "-amdgpu-internalize-symbols";
      if (!value.starts_with("--amdhsa-code-object-version=")) {
        options_.add_backend_options(validUtf8(value));
      }
    } else {
      return isListed(kDoneWithValue, flag);
    }
    return true;
  }

  // All others are attributes of the functions.
  void takeFeature(const std::string& feature) {
    const std::string name = feature.substr(std::min<size_t>(1, feature.size()));
    if (name == "xnack" || name == "sramecc") settings_.insert(":" + name + feature.front());
    if (uint32_t version = 0;
        name.starts_with("ptx") && absl::SimpleAtoi(name.substr(3), &version)) {
      options_.set_ptx_version(version);
    }
  }

  bool take(const std::string& word) {
    if (word.starts_with("-O")) {
      level_ = word == "-Ofast" ? "3" : word.substr(2);
    } else if (word.starts_with("-ffp-contract=")) {
      // Short of "fast", the back end fuses only what the front end has marked.
      options_.set_fp_contract(word == "-ffp-contract=fast" ? v1::FP_CONTRACT_FAST
                                                            : v1::FP_CONTRACT_ON);
    } else {
      // These warnings come from the back end.
      return isListed(kDone, word) && !word.starts_with("-Wframe-larger-than");
    }
    return true;
  }

  absl::Status setLevel() {
    uint32_t level = 2;
    if (level_ == "s") {
      options_.set_passes("default<Os>");
    } else if (!absl::SimpleAtoi(level_, &level) || level > 3) {
      return unknown("-O" + level_);
    }
    options_.set_opt_level(level);
    // The service's pipelines vectorize and unroll from level 2 on, as Clang's do by default.
    for (const char* flag : {"-vectorize-loops", "-vectorize-slp"}) {
      if (level > 0 && has(job_, flag) != (level >= 2)) {
        return runLocally(kUnknownFlag, "the service cannot turn vectorizing on or off");
      }
    }
    return absl::OkStatus();
  }

  const Command& job_;
  v1::Options& options_;
  const bool nvidia_;
  std::string chip_;
  std::set<std::string> settings_;
  std::string level_ = "0";
  bool internalize_ = false;
};

}  // namespace

absl::Status translateCompile(const Command& job, v1::CompileRequest& request) {
  request.mutable_options()->set_allow_no_kernels(true);
  const absl::StatusOr<std::string> target = Translation(job, *request.mutable_options()).run();
  if (target.ok()) request.add_targets(validUtf8(*target));
  return target.status();
}

absl::Status translatePtxas(const Command& job, const std::string& input,
                            v1::CompileRequest& request) {
  if (std::ranges::count(job, "--gpu-name") != 1) return unknown("--gpu-name");
  for (size_t at = 1; at < job.size(); ++at) {
    if (job[at] == "--gpu-name" || job[at] == "--output-file") {
      ++at;
    } else if (job[at] != "-m64" && job[at] != input) {
      request.mutable_options()->add_ptxas_options(validUtf8(job[at]));
    }
  }
  return absl::OkStatus();
}

absl::Status checkLld(const Command& job, const std::string& input) {
  for (const std::string& word : std::span(job).subspan(1)) {
    if (word != input && word != valueOf(job, "-o") && !isListed(kLldFlags, word)) {
      return unknown(word);
    }
  }
  return absl::OkStatus();
}

}  // namespace passmill::launcher
