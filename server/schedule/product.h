#pragma once

#include "cache/entry.pb.h"
#include "server/schedule/ledger.h"

namespace passmill::server {

// A job's result, as the daemon passes it around. Its output is one shared buffer from the worker
// or the cache to the wire, however many requests wait for it.
struct Product {
  // Without the output, and with the timing rows serialized.
  cache::Entry entry;
  storage::Bytes output = storage::share("");

  [[nodiscard]] const v1::Result& result() const { return entry.result(); }
  // With a copy of the output.
  [[nodiscard]] v1::Result wholeResult() const;
  // As a cache::Entry that has the output.
  [[nodiscard]] std::string serialized() const;
  // About the memory of a copy, which shares the output.
  [[nodiscard]] uint64_t bytesOfCopy() const;
};

// The charge is corrected to the product's size, and lasts as long as its output.
Product productOf(cache::Entry entry, Charge charge = {});
Product productOf(v1::Result result, Charge charge = {});

// Moves the timing rows out of the result, as the cache has them.
cache::Entry entryOf(v1::Result result);

// What stands before so many bytes of a message's field, on the wire. Two messages end to end are
// their merger there, so a field can be added without copying it into a message first.
std::string fieldHeader(int number, size_t bytes);

}  // namespace passmill::server
