#include "client/cli/queries.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "client/cli/compilers.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "client/cli/vendors.h"
#include "client/launcher/local_runs.h"
#include "client/private_daemon.h"
#include "support/addresses.h"
#include "support/formatting.h"
#include "support/results.h"
#include "support/text.h"

namespace passmill::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

ExitStatus say(const std::string& text) {
  print(stdout, printable(text));
  return kCompiled;
}

std::string limitsTable(const v1::Limits& limits) {
  return formatTable("ll", {{"input", formatBytes(limits.input_bytes())},
                            {"nesting", std::to_string(limits.nesting())},
                            {"output", formatBytes(limits.output_bytes())},
                            {"time for a job", absl::StrCat(limits.job_seconds(), " s")},
                            {"memory for a job", formatBytes(limits.job_memory_bytes())},
                            {"queue", absl::StrCat(limits.queue_length(), " jobs, ",
                                                   formatBytes(limits.queue_bytes()))}});
}

std::string launcherTable(const launcher::Tally& launched) {
  if (launched.served == 0 && launched.local.empty()) return "";
  Rows rows = {{absl::StrCat(launched.hits), "hits"},
               {absl::StrCat(launched.served - launched.hits), "compiled"}};
  for (const auto& [reason, count] : launched.local) {
    rows.push_back({absl::StrCat(count), absl::StrCat("locally: ", std::string(reason->name), " (",
                                                      std::string(reason->meaning), ")")});
  }
  for (const auto& [flag, count] : launched.flags) {
    rows.push_back({absl::StrCat(count), "of those for the flag " + printable(flag)});
  }
  return "\nCommands of 'passmill cc' with this cache folder:\n" + formatTable("rl", rows);
}

std::string compilersTable(const std::vector<CompilerCheck>& compilers) {
  Rows rows;
  for (const CompilerCheck& compiler : compilers) {
    for (const CompilerCheck::Tool& tool : compiler.tools) {
      rows.push_back({tool.on_service ? "ok" : "local", compiler.program,
                      tool.on_service ? "the service runs its " + tool.kind
                                      : absl::StrCat("the service lacks its ", tool.kind, ", ",
                                                     tool.program, " (passmilld --toolchain)")});
    }
    if (!compiler.problem.empty()) rows.push_back({"local", compiler.program, compiler.problem});
  }
  return rows.empty() ? "" : "\nCompilers on this machine:\n" + formatTable("lll", rows);
}

std::string vendorWord(v1::Vendor vendor) {
  return v1::Vendor_IsValid(vendor) ? enumWord(v1::Vendor_Name(vendor)) : "other";
}

// Compiles an empty function, and returns a row that says how that went.
std::vector<std::string> tryTarget(Client& client, const std::string& target,
                                   const std::string& convention) {
  v1::CompileRequest request;
  request.set_module("define " + convention + " void @probe() { ret void }");
  request.add_targets(target);
  request.set_no_cache(true);
  request.mutable_options()->set_allow_no_kernels(convention.empty());
  const auto response = client.compile(request);
  if (!response.ok()) return {"failed", target, std::string(response.status().message())};
  const v1::Result& result = response->results(0);
  if (result.outcome() != v1::OUTCOME_OK)
    return {"failed", target, result.diagnostics(0).message()};
  return {"ok", target, "compiles"};
}

}  // namespace

ExitStatus listTargets(Client& client, bool json) {
  const auto daemon = client.describe();
  if (!daemon.ok()) return complain(daemon.status());
  if (json) return say(messageAsJson(*daemon));
  Rows rows = {{"target", "vendor", "settings", "notes"}};
  for (const v1::Target& target : daemon->targets()) {
    const std::string settings = absl::StrJoin(
        target.features(), " ",
        [](std::string* out, const auto& name) { absl::StrAppend(out, ":", name, "±"); });
    rows.push_back({target.name(), vendorWord(target.vendor()), settings,
                    target.aliases().empty() ? target.caveat()
                                             : "also " + absl::StrJoin(target.aliases(), ", ")});
  }
  return say(formatTable("llll", rows));
}

ExitStatus listPasses(Client& client, const std::string& name, bool json) {
  const auto daemon = client.describe();
  if (!daemon.ok()) return complain(daemon.status());
  if (json) return say(messageAsJson(*daemon));
  Rows llvm_passes;
  Rows mlir_passes;
  std::string details;
  for (const v1::Pass& pass : daemon->passes()) {
    (pass.mlir() ? mlir_passes : llvm_passes).push_back({pass.name(), pass.summary()});
    if (pass.name() != name) continue;
    absl::StrAppend(&details, details.empty() ? "" : "\n", name, ": ", pass.summary(), "\n",
                    pass.documentation(),
                    pass.options().empty() ? "" : "\nOptions: " + pass.options() + "\n");
  }
  Rows options;
  for (const v1::BackendOption& option : daemon->backend_options()) {
    options.push_back({option.name(), option.summary()});
    if (option.name() != name) continue;
    absl::StrAppend(
        &details, name, ": ", option.summary(), "\n\nA back-end option. It takes ",
        option.values().empty() ? "a whole number" : absl::StrJoin(option.values(), ", "), ".\n");
  }
  if (name.empty()) {
    return say("Passes for LLVM IR:\n" + formatTable("ll", llvm_passes) + "\nPasses for MLIR:\n" +
               formatTable("ll", mlir_passes) + "\nOptions, for --backend-option:\n" +
               formatTable("ll", options));
  }
  if (!details.empty()) return say(details);
  return complain(absl::InvalidArgumentError("no pass or back-end option named '" + name +
                                             "' is allowed; 'passmill passes' lists them"));
}

ExitStatus showStats(Client& client, bool json) {
  const auto stats = client.stats();
  const launcher::Tally launched = launcher::readTally();
  if (json) say(statsAsJson(stats, launched));
  // These are counted on this machine, and matter most when the service is down.
  if (!stats.ok() && !json) say(launcherTable(launched));
  if (!stats.ok()) return complain(stats.status());
  if (json) return kCompiled;
  const Rows rows = {
      {"requests", absl::StrCat(stats->requests(), " (", stats->failures(), " failed)")},
      {"hits", absl::StrCat(stats->hits(), " (", stats->memory_hits(), " from memory, ",
                            stats->disk_hits(), " from disk, ", stats->shared_hits(), " shared)")},
      {"merged", absl::StrCat(stats->merged())},
      {"misses", absl::StrCat(stats->misses())},
      {"hit rate", formatHitRate(*stats)},
      {"parts",
       absl::StrCat(stats->parts_cached(), " cached, ", stats->parts_compiled(), " compiled")},
      {"time compiling", formatSeconds(stats->seconds_compiling())},
      {"time saved", formatSeconds(stats->seconds_saved())},
      {"queue", absl::StrCat(stats->queued())},
      {"workers", absl::StrCat(stats->workers(), " (", stats->workers_busy(), " busy, ",
                               stats->worker_restarts(), " restarts)")},
      {"cache", absl::StrCat(formatBytes(stats->memory_cache_bytes()), " in memory, ",
                             formatBytes(stats->disk_cache_bytes()), " on disk, ",
                             stats->cache_faults(), " faults")},
      {"verified hits",
       absl::StrCat(stats->verified_hits(), " (", stats->verify_mismatches(), " mismatches)")},
      {"uptime", formatSeconds(stats->uptime_seconds())}};
  const std::string costliest =
      formatTimings(stats->costliest_passes(), stats->seconds_compiling());
  return say(formatTable("ll", rows) +
             (costliest.empty() ? "" : "\nCostliest passes:\n" + costliest) +
             launcherTable(launched));
}

ExitStatus runDoctor(Client& client, bool json) {
  const auto daemon = client.describe();
  if (!daemon.ok()) return complain(daemon.status());
  const std::vector<CompilerCheck> compilers = checkCompilers(*daemon, client.isPrivate());
  Rows rows = {{"ok", "client", PASSMILL_VERSION},
               {"ok", client.isPrivate() ? "private daemon" : "daemon",
                daemon->version() + ", " + client.address()},
               {"ok", "toolchain", daemon->toolchain()}};
  for (const v1::Component& component : daemon->components()) {
    rows.push_back({component.found() ? "ok" : "missing", component.name(), component.detail()});
  }
  std::set<v1::Vendor> tried;
  for (const v1::Target& first : daemon->targets()) {
    if (!tried.insert(first.vendor()).second) continue;
    const VendorFacts& facts = factsOf(first.vendor());
    const std::string target = &facts == &kOtherVendor ? first.name() : facts.sample_target;
    rows.push_back(tryTarget(client, target, facts.kernel_convention));
  }
  say(json ? doctorAsJson(*daemon, rows, compilers)
           : formatTable("lll", rows) + compilersTable(compilers) + "\nLimits:\n" +
                 limitsTable(daemon->limits()));
  const bool well = std::ranges::all_of(rows, [](const auto& row) { return row[0] == "ok"; });
  return well ? kCompiled : kNotCompiled;
}

ExitStatus showAddress(const Client& client, bool start, bool json) {
  // As it is, since a program reads it.
  const auto show = [&](const std::string& address) {
    print(stdout, json ? addressAsJson(address) : address + "\n");
    return kCompiled;
  };
  if (!client.isPrivate()) return show(client.address());
  const PrivateDaemon daemon;
  if (const absl::Status usable = daemon.claimFolder(); !usable.ok()) return complain(usable);
  const auto socket = start ? daemon.ensureRunning() : daemon.socket();
  if (!socket.ok()) return complain(socket.status());
  show("unix:" + socket->native());
  if (start || isListening(*socket)) return kCompiled;
  return complain(absl::UnavailableError("no daemon is running"));
}

ExitStatus stopDaemon(Client& client) {
  const absl::StatusOr<bool> stopped = client.stop();
  if (!stopped.ok()) return complain(stopped.status());
  if (!*stopped) return say("no daemon is running\n");
  return say(client.isPrivate() ? "stopped\n" : "stopping, once the running work is done\n");
}

ExitStatus clearCache(Client& client) {
  const absl::Status status = client.clearCache();
  return status.ok() ? say("cleared\n") : complain(status);
}

ExitStatus evictFromCache(Client& client, const std::string& key) {
  const absl::StatusOr<bool> found = client.evict(key);
  if (!found.ok()) return complain(found.status());
  return say(*found ? "evicted\n" : "not in the cache\n");
}

}  // namespace passmill::cli
