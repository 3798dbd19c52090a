#include "client/launcher/drivers/nvcc_dependencies.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "support/lines.h"

namespace passmill::launcher {

bool passesOn(std::string_view flag) {
  return flag.find('=') == std::string_view::npos &&
         (flag.starts_with("-X") || (flag.starts_with("--") && flag.ends_with("-options")));
}

std::optional<DependencyOptions> dependencyOptions(const Command& words, const std::string& source,
                                                   const std::string& output) {
  // Without -o it is an object's name, even for PTX or a cubin.
  DependencyOptions options{.source = source,
                            .target = std::filesystem::path(source).stem().native() + ".o"};
  int targets = 0;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    const std::string flag = word.substr(0, word.find('='));
    if (passesOn(word)) {
      ++at;
    } else if (flag == "-MT" || flag == "--dependency-target-name") {
      ++targets;
      if (flag == word && ++at == words.size()) return std::nullopt;
      options.target = flag == word ? words[at] : word.substr(flag.size() + 1);
    } else if (flag == "-o" || flag == "--output-file" || word == "-o" + output) {
      if (targets == 0) options.target = output;
    } else if (flag == "-MP" || flag == "--generate-dependency-targets") {
      options.phony_rules = true;
    } else if (flag == "-MMD" || flag == "--generate-nonsystem-dependencies-with-compile") {
      options.system_headers = false;
    } else if (flag == "-odir" || flag == "--output-directory" || flag.starts_with("-MT") ||
               flag.ends_with("drive-prefix") || flag == "-ddp" || flag == "-dp") {
      return std::nullopt;
    }
  }
  if (targets > 1) return std::nullopt;
  return options;
}

DependencyList::DependencyList(DependencyOptions options) : options_(std::move(options)) {
  addFile(options_.source);
}

// A marker is `# LINE "FILE" FLAGS`, where flag 3 is for a system header. nvcc takes each that has
// line 1, even from a #line. With -g, GCC has one for the working folder, which ends in two
// slashes.
void DependencyList::add(std::string_view preprocessed) {
  while (!preprocessed.empty()) {
    const std::string_view line = takeLine(preprocessed);
    if (!line.starts_with("# 1 ")) continue;
    const size_t open = line.find('"');
    const size_t close = line.rfind('"');
    if (open == close) continue;
    const std::string_view file = line.substr(open + 1, close - open - 1);
    const std::string_view flags = line.substr(close + 1);
    if (!file.starts_with('<') && !file.ends_with("//") &&
        (options_.system_headers || flags.find('3') == std::string_view::npos)) {
      addFile(file);
    }
  }
}

void DependencyList::addFile(std::string_view file) {
  if (!seen_.emplace(file).second) return;
  files_.push_back(absl::StrReplaceAll(std::string(file), {{" ", "\\ "}, {"\\\\", "/"}}));
}

std::string DependencyList::rules() const {
  std::string rules = options_.target + " : " + absl::StrJoin(files_, " \\\n    ") + '\n';
  for (size_t i = 1; options_.phony_rules && i < files_.size(); ++i) {
    rules += '\n' + files_[i] + ":\n";
  }
  return rules;
}

}  // namespace passmill::launcher
