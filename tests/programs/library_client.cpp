// library-client MODULE OUTPUT [NAME=VALUE]...: one compile through the C++ library, by default
// for gfx942. It prints "ok", or how the compile failed and the message. See
// tests/e2e/clients/cases.toml.
#include <passmill/client.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

int main(int argc, char** argv) {
  std::map<std::string, std::string> arguments;
  for (const std::string& word : std::vector<std::string>(argv + 3, argv + argc)) {
    arguments[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  passmill::Client client({.server = arguments["server"],
                           .token = arguments["token"],
                           .tls_ca = arguments["tls_ca"],
                           .tls_cert = arguments["tls_cert"],
                           .tls_key = arguments["tls_key"]});

  std::ostringstream module;
  module << std::ifstream(argv[1], std::ios::binary).rdbuf();
  passmill::v1::CompileRequest request;
  request.set_module(module.str());
  request.add_targets(arguments.contains("target") ? arguments["target"] : "gfx942");
  request.mutable_options()->set_ptxas(arguments["ptxas"]);
  request.set_require_toolchain(arguments["require_toolchain"]);
  if (arguments["priority"] == "batch") request.set_priority(passmill::v1::PRIORITY_BATCH);
  if (arguments["priority"] == "interactive") {
    request.set_priority(passmill::v1::PRIORITY_INTERACTIVE);
  }

  const auto response = client.compile(request);
  if (!response.ok()) {
    std::cout << (absl::IsInvalidArgument(response.status()) ? "usage " : "no_service ")
              << response.status().message();
    return 0;
  }
  const passmill::v1::Result& result = response->results(0);
  std::ofstream(argv[2], std::ios::binary) << result.output();
  std::cout << (result.outcome() == passmill::v1::OUTCOME_OK
                    ? "ok"
                    : "not_compiled " + result.diagnostics(0).message());
}
