// What the kit found on one device.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpu_kit {

class Report {
 public:
  // Call it for every run before the first `add`.
  void expect(const std::string& group);
  // `failure` is empty for a run that was right. Another is printed at once, and so is a group's
  // count after its last run, since the check may be stopped before its end.
  void add(const std::string& group, const std::string& name, const std::string& failure);
  void addTime(const std::string& name, const std::string& by, double bytes, double seconds);

  [[nodiscard]] int runs() const { return runs_; }
  [[nodiscard]] int failures() const { return failures_; }
  void printTimes() const;

 private:
  struct Group {
    std::string name;
    int expected = 0;
    int runs = 0;
    int right = 0;
  };
  struct Times {
    std::string name;
    double bytes = 0;
    // In bytes read and written a second, of a copy of its first buffer.
    double copy_rate = 0;
    std::map<std::string, double> seconds;
  };

  std::vector<Group> groups_;
  std::vector<Times> times_;
  int runs_ = 0;
  int failures_ = 0;
};

}  // namespace gpu_kit
