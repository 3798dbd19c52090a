#include "server/schedule/product.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "support/large_strings.h"

namespace passmill::server {

v1::Result Product::wholeResult() const {
  v1::Result whole = result();
  whole.set_output(*output);
  return whole;
}

std::string Product::serialized() const {
  const std::string inner = fieldHeader(v1::Result::kOutputFieldNumber, output->size());
  std::string bytes = entry.SerializeAsString() +
                      fieldHeader(cache::Entry::kResultFieldNumber, inner.size() + output->size()) +
                      inner;
  reserveLarge(bytes, bytes.size() + output->size());
  bytes += *output;
  return bytes;
}

uint64_t Product::bytesOfCopy() const {
  // Tables of kernels and of diagnostics are several times as large as on the wire. Text is not.
  constexpr uint64_t kRowBytes = 256;
  uint64_t rows = result().diagnostics_size();
  for (const v1::Kernel& kernel : result().kernels()) rows += 1 + kernel.arguments_size();
  for (const v1::JobTrace& job : result().jobs()) rows += job.passes_size();
  return entry.ByteSizeLong() + (kRowBytes * rows);
}

Product productOf(cache::Entry entry, Charge charge) {
  std::string output = std::exchange(*entry.mutable_result()->mutable_output(), {});
  Product product{.entry = std::move(entry), .output = nullptr};
  charge.settle(output.size() + product.bytesOfCopy());
  product.output = std::move(charge).attachTo(std::move(output));
  return product;
}

Product productOf(v1::Result result, Charge charge) {
  return productOf(entryOf(std::move(result)), std::move(charge));
}

cache::Entry entryOf(v1::Result result) {
  v1::Result passes;
  passes.mutable_passes()->Swap(result.mutable_passes());
  cache::Entry entry;
  entry.set_passes(passes.SerializeAsString());
  *entry.mutable_result() = std::move(result);
  return entry;
}

std::string fieldHeader(int number, size_t bytes) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> header{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(
      (static_cast<uint32_t>(number) << 3U) | kLengthDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(bytes, end);
  return {header.data(), end};
}

}  // namespace passmill::server
