// passmill: the command line.
#include <absl/strings/ascii.h>
#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <map>

#include "client/cli/compile.h"
#include "client/cli/json.h"
#include "client/cli/lazy_event_engine.h"
#include "client/cli/queries.h"
#include "client/cli/specializations.h"
#include "client/launcher/launcher.h"
#include "client/launcher/neighbours.h"
#include "client/priority.h"
#include "support/environment.h"
#include "support/text.h"

namespace passmill::cli {
namespace {

// What the flags of `compile` hold before they become a request.
struct CompileFlags {
  std::vector<std::string> targets;
  std::vector<std::string> backend_options;
  std::vector<std::string> specializations;
  std::vector<std::string> ptxas_options;
  std::vector<std::string> print_after;
  std::vector<std::string> remarks;
  std::string passes;
  std::string ptxas;
  std::string emit = "binary";
  std::string fp_contract = "on";
  unsigned opt_level = 3;
  unsigned code_object_version = 0;
  unsigned ptx_version = 0;
  bool codegen_only = false;
  bool allow_no_kernels = false;
  bool no_cache = false;
};

const std::map<std::string, v1::Emit>& emitKinds() {
  static const std::map<std::string, v1::Emit> kinds = {
      {"binary", v1::EMIT_BINARY}, {"asm", v1::EMIT_ASM},       {"llvm", v1::EMIT_LLVM},
      {"mlir", v1::EMIT_MLIR},     {"bundle", v1::EMIT_BINARY}, {"kernels", v1::EMIT_KERNELS}};
  return kinds;
}

const std::map<std::string, v1::FpContract>& contractions() {
  static const std::map<std::string, v1::FpContract> modes = {
      {"on", v1::FP_CONTRACT_ON}, {"fast", v1::FP_CONTRACT_FAST}, {"off", v1::FP_CONTRACT_OFF}};
  return modes;
}

// Makes "8.0" into "80". Returns what is wrong, if anything.
std::string readPtxVersion(std::string& text) {
  if (text.size() == 3 && text[1] == '.') text.erase(1, 1);
  const bool valid =
      text.size() == 2 && text[0] != '0' && std::ranges::all_of(text, absl::ascii_isdigit);
  return valid ? "" : "expected a version such as 8.0, or 80 for the same";
}

void addRequestFlags(CLI::App& app, CompileCommand& command, CompileFlags& flags) {
  const auto repeatable = [&](const char* name, auto& values, const char* help, const char* type) {
    return app.add_option(name, values, help)->allow_extra_args(false)->take_all()->type_name(type);
  };
  app.add_option("INPUT", command.inputs, "LLVM IR, MLIR or PTX; - is standard input")
      ->required()
      ->take_all();
  repeatable("-t,--target", flags.targets, "Such as gfx942, sm_80 or vulkan (the module's own)",
             "TARGET")
      ->delimiter(',');
  app.add_option("-O", flags.opt_level, "Optimization level (3)")->check(CLI::Range(0, 3));
  app.add_option("--passes", flags.passes,
                 "A pipeline in opt's or mlir-opt's syntax, in place of the default")
      ->type_name("PIPELINE");
  app.add_flag("--codegen-only", flags.codegen_only, "The module is already optimized");
  repeatable("--link", command.libraries, "A device library of your own", "BITCODE");
  repeatable(
      "--specialize", flags.specializations,
      "Fold in an argument, counted from 0; also KERNEL:ARG=align:BYTES and KERNEL:block=X,Y,Z",
      "KERNEL:ARG=VALUE")
      ->check([](const std::string& text) {
        return parseSpecialization(text) ? ""
                                         : "expected KERNEL:ARG=VALUE, KERNEL:ARG=align:BYTES or "
                                           "KERNEL:block=X,Y,Z, with ARG a position from 0";
      });
  app.add_option("--fp-contract", flags.fp_contract, "Fusing of multiplications and additions (on)")
      ->check(CLI::IsMember(contractions()));
  repeatable("--backend-option", flags.backend_options, "An option that 'passmill passes' lists",
             "NAME[=VALUE]");
  repeatable("--ptxas-option", flags.ptxas_options, "Such as --ptxas-option=--maxrregcount=64",
             "OPTION");
  app.add_option("--ptxas", flags.ptxas,
                 "A CUDA release such as 12.8, or for a private daemon the path of a ptxas")
      ->type_name("RELEASE");
  app.add_option("--code-object-version", flags.code_object_version,
                 "For an older ROCm (the module's own, or 6)")
      ->check(CLI::IsMember({4, 5, 6}));
  app.add_option("--ptx-version", flags.ptx_version, "For an older driver, as 8.0 or 80 (8.8)")
      ->transform(CLI::Validator(readPtxVersion, ""))
      ->type_name("VERSION");
  repeatable("--print-after", flags.print_after, "Print the IR after each run of a pass", "PASS")
      ->delimiter(',');
  app.add_flag("--remarks{all}", flags.remarks,
               "Show the optimization remarks; --remarks=PASS those of one pass")
      ->take_all()
      ->delimiter(',');
  app.add_option("--emit", flags.emit, "What to write (binary)")->check(CLI::IsMember(emitKinds()));
  app.add_flag("--compress", command.compress, "Compress an AMD bundle");
  app.add_flag("--allow-no-kernels", flags.allow_no_kernels,
               "Accept a binary with nothing to launch");
  app.add_flag("--no-cache", flags.no_cache, "Neither read nor write the cache");
}

void addServiceFlags(CLI::App& app, ClientOptions& service) {
  app.add_option("--server", service.server,
                 "unix:PATH, or HOST:PORT[,...] ($PASSMILL_SERVER, or a private daemon)")
      ->type_name("ADDRESS");
  app.add_option("--tls-ca", service.tls_ca,
                 "Who signs the service's certificate ($PASSMILL_SERVER_CA)")
      ->type_name("FILE");
  app.add_option("--tls-cert", service.tls_cert, "Your certificate ($PASSMILL_CLIENT_CERT)")
      ->type_name("FILE");
  app.add_option("--tls-key", service.tls_key, "Its key ($PASSMILL_CLIENT_KEY)")->type_name("FILE");
}

void addSchedulingFlags(CLI::App& app, v1::Priority& priority, ClientOptions& service) {
  app.add_option_function<std::string>(
         "--priority",
         [&](const std::string& word) {
           priority = word == "batch" ? v1::PRIORITY_BATCH : v1::PRIORITY_INTERACTIVE;
         },
         "Interactive requests go first ($PASSMILL_PRIORITY, or interactive; for cc, batch)")
      ->check(CLI::IsMember({"interactive", "batch"}));
  app.add_option("--require-toolchain", service.require_toolchain,
                 "Use only a daemon with this toolchain ($PASSMILL_REQUIRE_TOOLCHAIN)")
      ->type_name("ID");
}

void addOutputFlags(CLI::App& app, CompileCommand& command) {
  app.add_option("-o,--output", command.output,
                 "The file for one result, the folder for several; - is standard output")
      ->type_name("PATH");
  app.add_flag("--timings", command.timings, "Show the kernels and the slowest passes");
  app.add_flag("-v,--verbose", command.verbose, "Show the kernels");
  app.add_option("--trace", command.trace, "Write a trace that Perfetto opens")->type_name("FILE");
  app.add_option_function<double>(
         "--timeout", [&](double seconds) { command.request.set_timeout_seconds(seconds); },
         "Give up on an input after this long")
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("SECONDS");
}

void addLauncherFlags(CLI::App& app, launcher::Settings& launch) {
  app.prefix_command();
  app.footer("Then the compiler and its arguments: passmill cc clang++ -c a.hip");
  app.add_flag("--no-fallback", launch.no_fallback,
               "Fail instead of running a GPU compile unchanged")
      ->envname("PASSMILL_NO_FALLBACK");
  app.add_flag("--no-cache", launch.no_cache, "Neither read nor write any cache")
      ->envname("PASSMILL_NO_CACHE");
  app.add_option("--report", launch.report_file, "Append a line of JSON about the command")
      ->envname("PASSMILL_REPORT")
      ->type_name("FILE");
  app.add_flag("-v,--verbose", launch.verbose, "Say what was a hit, and what ran where and why")
      ->envname("PASSMILL_VERBOSE");
}

void fillRequest(const CompileFlags& flags, CompileCommand& command) {
  for (const std::string& target : flags.targets) {
    const auto& listed = command.request.targets();
    if (std::find(listed.begin(), listed.end(), target) == listed.end()) {
      command.request.add_targets(validUtf8(target));
    }
  }
  command.request.set_no_cache(flags.no_cache);
  command.bundle = flags.emit == "bundle";
  v1::Options& options = *command.request.mutable_options();
  options.set_opt_level(flags.opt_level);
  options.set_passes(validUtf8(flags.passes));
  options.set_codegen_only(flags.codegen_only);
  options.set_fp_contract(contractions().at(flags.fp_contract));
  options.set_emit(emitKinds().at(flags.emit));
  options.set_allow_no_kernels(flags.allow_no_kernels);
  options.set_code_object_version(flags.code_object_version);
  options.set_ptx_version(flags.ptx_version);
  const bool is_path = flags.ptxas.find('/') != std::string::npos;
  options.set_ptxas(validUtf8(is_path ? std::filesystem::absolute(expandHome(flags.ptxas)).native()
                                      : flags.ptxas));
  for (const std::string& text : flags.specializations) {
    *options.add_specializations() = parseSpecialization(text).value_or(v1::Specialization());
  }
  for (const auto& [words, field] :
       {std::pair(&flags.backend_options, options.mutable_backend_options()),
        {&flags.ptxas_options, options.mutable_ptxas_options()},
        {&flags.print_after, options.mutable_print_after()},
        {&flags.remarks, options.mutable_remarks()}}) {
    for (const std::string& word : *words) field->Add(validUtf8(word));
  }
}

[[noreturn]] void leave(int status) {
  std::fflush(nullptr);
  // Shutting gRPC down takes longer than a cache hit.
  _exit(status);
}

std::vector<std::string> argumentsLastToFirst(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string name = std::filesystem::path(argv[0]).filename();
  if (!name.starts_with("passmill")) {
    // Under another name, this is a link that stands for a compiler.
    arguments.insert(arguments.begin(), {"cc", argv[0]});
  } else if (launcher::answerSccache(arguments)) {
    leave(0);
  } else if (name == "passmill-cc") {
    arguments.insert(arguments.begin(), "cc");
  } else if (!arguments.empty() && arguments.front().ends_with("/cc")) {
    // ccache looks each word of CCACHE_PREFIX up on the PATH.
    arguments.front() = "cc";
  }
  std::ranges::reverse(arguments);
  return arguments;
}

// The launcher has a default priority of its own, which gives way to the flag and the variable.
int runLauncher(launcher::Settings settings, v1::Priority flag,
                const std::vector<std::string>& command) {
  const absl::StatusOr<v1::Priority> asked =
      flag == v1::PRIORITY_UNSPECIFIED ? priorityVariable() : flag;
  if (!asked.ok()) return complain(asked.status());
  if (*asked != v1::PRIORITY_UNSPECIFIED) settings.priority = *asked;
  return launcher::launch(settings, command);
}

[[noreturn]] void run(int argc, char** argv) {
  CLI::App app("Compiles GPU kernels through a passmill daemon.", "passmill");
  app.footer("Exit status: 0 compiled, 1 did not compile, 2 usage, 3 no service.");
  app.set_version_flag("--version", "passmill " PASSMILL_VERSION);
  app.require_subcommand(1);
  app.option_defaults()->take_last();
  ClientOptions service;
  bool json = false;
  const auto addCommonFlags = [&](CLI::App& command) {
    addServiceFlags(command, service);
    command.add_flag("--json", json, "Print JSON on standard output");
  };
  // A command gets its flags only once it is named. Adding them all would slow every cache hit.
  const auto add = [&](CLI::App& parent, const char* name, const char* help,
                       const std::function<void(CLI::App&)>& add_own_flags = {}) {
    CLI::App* command = parent.add_subcommand(name, help);
    return command->preparse_callback([=](size_t /*arguments_left*/) {
      addCommonFlags(*command);
      if (add_own_flags) add_own_flags(*command);
    });
  };
  addCommonFlags(app);

  CompileCommand command;
  CompileFlags flags;
  std::string argument;
  v1::Priority priority = v1::PRIORITY_UNSPECIFIED;
  add(app, "compile", "Compile modules", [&](CLI::App& own) {
    addRequestFlags(own, command, flags);
    addOutputFlags(own, command);
    addSchedulingFlags(own, priority, service);
  });
  const CLI::App* replay =
      add(app, "replay", "Run a saved request again, without the cache", [&](CLI::App& own) {
        own.add_option("FILE", argument, "What a crash or a time-out left")->required();
        addOutputFlags(own, command);
      });
  launcher::Settings launch;
  const CLI::App* cc =
      add(app, "cc", "Run a HIP or CUDA compile through the caches and the service",
          [&](CLI::App& own) {
            addSchedulingFlags(own, priority, service);
            addLauncherFlags(own, launch);
          });
  const CLI::App* targets = add(app, "targets", "List the targets");
  const CLI::App* passes =
      add(app, "passes", "List the passes and back-end options, or describe one",
          [&](CLI::App& own) { own.add_option("NAME", argument); });
  const CLI::App* stats = add(app, "stats", "Show hits, misses, the queue and the workers");
  const CLI::App* doctor = add(app, "doctor", "Show what the daemon found, and try each vendor");
  bool no_start = false;
  const CLI::App* address = add(
      app, "address", "Print the daemon's address, and start a private one", [&](CLI::App& own) {
        own.add_flag("--no-start", no_start, "Start none, and exit with 3 if it is not running");
      });
  const CLI::App* stop = add(app, "stop", "Stop the daemon once its running work is done");
  CLI::App* cache = add(app, "cache", "Remove cached results")->require_subcommand(1);
  const CLI::App* clear = add(*cache, "clear", "Remove all");
  add(*cache, "evict", "Remove one",
      [&](CLI::App& own) { own.add_option("KEY", argument, "As --json prints it")->required(); });

  try {
    app.parse(argumentsLastToFirst(argc, argv));
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) leave(0);
    if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) {
      print(stdout, resultsAsJson({}, error.what()));
    }
    leave(kUsage);
  }

  service.short_lived = command.inputs.size() <= 1;
  launch.service = service;
  if (cc->parsed()) leave(runLauncher(launch, priority, cc->remaining()));
  // gRPC's threads allocate next to nothing, and each would map an arena of its own for it.
  mallopt(M_ARENA_MAX, 1);
  // Each copy of a large module then reuses the pages of one that was freed.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  Client client(service);
  if (targets->parsed()) leave(listTargets(client, json));
  if (passes->parsed()) leave(listPasses(client, argument, json));
  if (stats->parsed()) leave(showStats(client, json));
  if (doctor->parsed()) leave(runDoctor(client, json));
  if (address->parsed()) leave(showAddress(client, !no_start, json));
  if (stop->parsed()) leave(stopDaemon(client));
  if (const absl::Status own = clear->parsed() ? launcher::clearCache() : absl::OkStatus();
      !own.ok()) {
    leave(complain(own));
  }
  if (cache->parsed())
    leave(clear->parsed() ? clearCache(client) : evictFromCache(client, argument));
  command.json = json;
  command.request.set_priority(priority);
  command.replay = replay->parsed();
  if (command.replay) {
    command.inputs = {argument};
  } else {
    fillRequest(flags, command);
  }
  leave(runCompile(client, std::move(command)));
}

}  // namespace
}  // namespace passmill::cli

int main(int argc, char** argv) {
  // What gRPC would log, the status of the call says too.
  gpr_set_log_function([](gpr_log_func_args*) {});
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  passmill::cli::startEventEngineOnFirstUse();
  // A write past a limit on file size should fail, so that its partial file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    passmill::cli::run(argc, argv);
  } catch (const std::exception& error) {
    return passmill::complain(absl::FailedPreconditionError(error.what()));
  }
}
