// Calls one function of a compiled MLIR module, from nothing but its launch plan.
//
//   passmill compile saxpy.mlir -t vulkan --json > plan.json
//   run-vulkan plan.json saxpy 2.0 x.bin y.bin
//
// A scalar argument is a number. A buffer is a file of raw elements, which is rewritten afterwards;
// FILE:4x8 gives its dynamic sizes. The exit status is 77 if the machine has no such GPU.
#include <CLI/CLI.hpp>
#include <charconv>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "device.h"
#include "expression.h"

namespace {

using Json = nlohmann::json;

std::string readFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

std::string fromHex(const std::string& hex) {
  std::string bytes(hex.size() / 2, 0);
  for (size_t i = 0; i < bytes.size(); ++i)
    std::from_chars(&hex[2 * i], &hex[(2 * i) + 2], reinterpret_cast<unsigned char&>(bytes[i]), 16);
  return bytes;
}

const Json& named(const Json& list, const std::string& name) {
  for (const Json& entry : list) {
    if (entry.at("name") == name) return entry;
  }
  throw std::runtime_error("the result has no '" + name + "'");
}

// An i1 or an i24 has fewer than its bytes hold.
int bitsOf(const Json& parameter) {
  const std::string type = parameter.at("type");
  const bool sized = type.starts_with('i') && type != "index";
  return sized ? std::stoi(type.substr(1)) : 8 * parameter.at("bytes").get<int>();
}

// Not every driver checks this, and the code is wrong for a larger block.
void checkBlock(const Launch& launch, const Json& kernel) {
  const auto [x, y, z] = launch.block;
  const auto most = kernel.find("max_block_threads");
  if (most != kernel.end() && static_cast<double>(x) * y * z > most->get<double>()) {
    throw std::runtime_error(launch.symbol + " takes blocks of up to " + most->dump() +
                             " threads, not " + std::to_string(x) + " by " + std::to_string(y) +
                             " by " + std::to_string(z));
  }
}

class Call {
 public:
  Call(const Json& result, const std::string& function, const std::vector<std::string>& words)
      : result_(result),
        function_(named(result.at("functions"), function)),
        device_(openDevice(readFile(result.at("output")))) {
    const Json& parameters = function_.at("parameters");
    if (words.size() != parameters.size()) {
      throw std::runtime_error(function + " takes " + std::to_string(parameters.size()) +
                               " arguments");
    }
    for (size_t i = 0; i < words.size(); ++i) {
      arguments_.push_back(parameters[i].at("buffer")
                               ? uploadFile(words[i], parameters[i])
                               : Argument{words[i], {}, 0, bitsOf(parameters[i])});
    }
    for (const Json& assertion : function_.value("assertions", Json())) {
      if (number(assertion.at("condition")) == 0) throw std::runtime_error(assertion.at("message"));
    }
    for (const Json& hex : function_.value("constants", Json()))
      constants_.push_back(device_->upload(fromHex(hex.get_ref<const std::string&>())));
    // Whatever is in a scratch buffer must not matter.
    for (const Json& bytes : function_.at("scratch"))
      scratch_.push_back(device_->upload(std::string(number(bytes), '\x5A')));
  }

  // `grid` and `block` are for where the plan leaves them to the caller.
  [[nodiscard]] std::vector<Launch> launches(const std::vector<unsigned>& grid,
                                             const std::vector<unsigned>& block) const {
    std::vector<Launch> launches;
    for (const Json& planned : result_.at("launches")) {
      if (planned.at("function") != function_.at("name")) continue;
      Launch launch;
      launch.grid = extents(planned.at("grid"), grid);
      if (std::ranges::count(launch.grid, 0) > 0) continue;
      const Json& kernel = named(result_.at("kernels"), planned.at("kernel"));
      launch.symbol = kernel.at("symbol");
      launch.block = extents(planned.at("block"), block);
      checkBlock(launch, kernel);
      launch.shared_bytes = extent(planned.at("shared_bytes"));
      for (const Json& argument : planned.at("arguments")) pass(argument, launch);
      launches.push_back(std::move(launch));
    }
    return launches;
  }

  Device& device() { return *device_; }

  void rewriteFiles() {
    for (const Argument& argument : arguments_) {
      if (argument.buffer == 0) continue;
      std::string bytes = readFile(argument.text);
      device_->download(argument.buffer, bytes);
      if (!(std::ofstream(argument.text, std::ios::binary) << bytes << std::flush)) {
        throw std::runtime_error("cannot write " + argument.text);
      }
    }
  }

 private:
  Argument uploadFile(const std::string& word, const Json& parameter) {
    Argument argument{.text = word, .shape = parameter.at("shape"), .buffer = 0};
    std::istringstream sizes;
    if (std::ranges::count(argument.shape, -1) > 0) {
      argument.text = word.substr(0, word.rfind(':'));
      sizes.str(word.substr(argument.text.size()));
    }
    int64_t needed = parameter.at("bytes");
    for (int64_t& size : argument.shape) {
      if (char separator = 0; size < 0 && !(sizes >> separator >> size)) {
        throw std::runtime_error(word + " needs its dynamic sizes, as in FILE:4x8");
      }
      needed *= size;
    }
    const std::string bytes = readFile(argument.text);
    if (std::cmp_less(bytes.size(), needed))
      throw std::runtime_error(argument.text + " is too short");
    argument.buffer = device_->upload(bytes);
    return argument;
  }

  [[nodiscard]] int64_t number(const Json& size) const {
    return size.is_number() ? size.get<int64_t>()
                            : Expression(size.get<std::string>(), arguments_).evaluate();
  }

  [[nodiscard]] unsigned extent(const Json& size) const {
    const int64_t value = number(size);
    if (value < 0 || value > INT32_MAX)
      throw std::runtime_error("a launch cannot have a size of " + std::to_string(value));
    return value;
  }

  [[nodiscard]] std::array<unsigned, 3> extents(const Json& planned,
                                                const std::vector<unsigned>& given) const {
    std::array<unsigned, 3> sizes = {1, 1, 1};
    const Json chosen = planned.empty() ? Json(given) : planned;
    for (size_t axis = 0; axis < chosen.size(); ++axis) sizes.at(axis) = extent(chosen[axis]);
    return sizes;
  }

  void pass(const Json& argument, Launch& launch) const {
    const std::string value = argument.at("value");
    const std::string type = argument.at("type");
    const Argument* given =
        value.starts_with("arg") ? &arguments_.at(std::stoul(value.substr(3))) : nullptr;
    uint64_t buffer = given != nullptr ? given->buffer : 0;
    if (value.starts_with("scratch")) buffer = scratch_.at(std::stoul(value.substr(7)));
    if (value.starts_with("constant")) buffer = constants_.at(std::stoul(value.substr(8)));
    if (argument.contains("binding")) {
      launch.bindings.push_back(buffer);
      return;
    }
    const auto put = [&](auto bits) {
      const size_t offset = argument.at("offset");
      const size_t size = argument.at("size");
      launch.arguments.resize(std::max(launch.arguments.size(), offset + size));
      std::memcpy(&launch.arguments[offset], &bits, std::min(size, sizeof bits));
    };
    const std::string& text = given != nullptr ? given->text : value;
    if (buffer != 0) {
      put(buffer);
    } else if (type == "f32" || type == "float") {
      put(std::strtof(text.c_str(), nullptr));
    } else if (type == "f64" || type == "double") {
      put(std::strtod(text.c_str(), nullptr));
    } else if (type.starts_with('i')) {
      put(number(value));
    } else {
      throw std::runtime_error("this example does not pass arguments of type " + type);
    }
  }

  const Json& result_;
  const Json& function_;
  std::unique_ptr<Device> device_;
  std::vector<Argument> arguments_;
  std::vector<uint64_t> scratch_;
  std::vector<uint64_t> constants_;
};

int run(int argc, char** argv) {
  std::string plan;
  std::string function;
  std::vector<std::string> words;
  std::vector<unsigned> grid;
  std::vector<unsigned> block;
  size_t repeat = 0;
  CLI::App app("Calls one function of a module that passmill compiled.");
  app.add_option("--grid", grid, "X,Y,Z for a kernel that the module does not launch")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--block", block, "X,Y,Z for such a kernel, if it requires no block size")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--repeat", repeat, "Call it this often more, and print the median seconds");
  app.add_option("PLAN", plan, "What 'passmill compile --json' printed")->required();
  app.add_option("FUNCTION", function)->required();
  app.add_option("ARGUMENT", words, "A number, FILE, or FILE:SIZExSIZE");
  CLI11_PARSE(app, argc, argv);

  const Json result = Json::parse(readFile(plan)).at("results").at(0);
  Call call(result, function, words);
  const std::vector<Launch> launches = call.launches(grid, block);
  call.device().run(launches);
  call.rewriteFiles();

  std::vector<double> seconds(repeat);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    call.device().run(launches);
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  if (repeat > 0) std::cout << seconds[repeat / 2] << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const NoDevice*>(&error) != nullptr ? 77 : 1;
  }
}
