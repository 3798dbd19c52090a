// compile-all TARGET FILE...: compiles the files at once, and lists their kernels.
#include <passmill/client.h>

#include <fstream>
#include <iostream>
#include <sstream>

int main(int argc, char** argv) {
  std::vector<passmill::v1::CompileRequest> requests;
  for (int i = 2; i < argc; ++i) {
    std::ostringstream module;
    module << std::ifstream(argv[i], std::ios::binary).rdbuf();
    requests.emplace_back().set_module(module.str());
    requests.back().add_targets(argv[1]);
  }

  passmill::Client client;
  const passmill::Batch batch =
      client.compileAsync(std::move(requests),
                          {.deadline = std::chrono::system_clock::now() + std::chrono::minutes(5)});
  for (const passmill::Batch::Answer& answer : batch.answers()) {
    if (!answer.get().ok()) {
      std::cerr << answer.get().status() << '\n';
      return 3;
    }
    const passmill::v1::Result& result = answer.get()->results(0);
    for (const auto& diagnostic : result.diagnostics()) std::cerr << diagnostic.message() << '\n';
    if (result.outcome() != passmill::v1::OUTCOME_OK) return 1;
    for (const auto& kernel : result.kernels()) {
      std::cout << kernel.name() << " in " << result.output().size() << " bytes\n";
    }
  }
}
