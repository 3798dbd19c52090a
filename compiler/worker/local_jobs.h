// A daemon's part in a job, for a worker that has none: running a continuation's steps.
#pragma once

#include <functional>
#include <string>

#include "compiler/driver/backends.h"
#include "worker/worker.pb.h"

namespace passmill::compiler {

class LocalJobs {
 public:
  // It sees each job's reply as soon as there is one, which may be just before the process dies.
  using Observer = std::function<void(const worker::JobResult&)>;

  LocalJobs(const Backends& backends, v1::Limits limits, Observer observer)
      : backends_(backends), limits_(std::move(limits)), observer_(std::move(observer)) {}

  // One job, whatever it answers with.
  worker::JobResult runOne(const worker::Job& job, const std::string& input);
  // The job and then its steps, one after another. Returns the last result, or the first failure.
  v1::Result runAll(const worker::Job& job, const std::string& input);

 private:
  const Backends& backends_;
  v1::Limits limits_;
  Observer observer_;
  worker::Breadcrumb breadcrumb_;
};

}  // namespace passmill::compiler
