#include "server/observe/provenance.h"

namespace passmill::server {

v1::Result withoutProvenance(v1::Result result) {
  result.clear_seconds();
  result.clear_passes();
  result.clear_jobs();
  result.clear_diagnostics();
  result.clear_printed_ir();
  result.clear_ptxas_log();
  for (v1::Kernel& kernel : *result.mutable_kernels()) kernel.clear_cached();
  return result;
}

ProvenanceSum::ProvenanceSum(v1::Result& whole) : whole_(whole) {
  for (v1::PassTiming& row : *whole.mutable_passes()) rows_[{row.stage(), row.name()}] = &row;
  for (const v1::Diagnostic& diagnostic : whole.diagnostics()) {
    diagnostics_.insert(diagnostic.SerializeAsString());
  }
}

void ProvenanceSum::addTimes(const cache::Entry& job) {
  whole_.set_seconds(whole_.seconds() + job.result().seconds());
  whole_.mutable_jobs()->MergeFrom(job.result().jobs());
  parsed_.ParseFromString(job.passes());
  for (const v1::PassTiming& row : parsed_.passes()) {
    if (const auto found = rows_.find({row.stage(), row.name()}); found != rows_.end()) {
      v1::PassTiming& sum = *found->second;
      sum.set_seconds(sum.seconds() + row.seconds());
      sum.set_runs(sum.runs() + row.runs());
    } else {
      v1::PassTiming& sum = *whole_.add_passes() = row;
      rows_[{sum.stage(), sum.name()}] = &sum;
    }
  }
}

void ProvenanceSum::addMessages(const v1::Result& job) {
  for (const v1::Diagnostic& diagnostic : job.diagnostics()) {
    if (diagnostics_.insert(diagnostic.SerializeAsString()).second) {
      *whole_.add_diagnostics() = diagnostic;
    }
  }
  *whole_.mutable_printed_ir() += job.printed_ir();
  *whole_.mutable_ptxas_log() += job.ptxas_log();
}

}  // namespace passmill::server
