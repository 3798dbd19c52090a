#include "storage/s3/s3_store.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <openssl/evp.h>

#include <pugixml.hpp>
#include <sstream>

#include "support/text.h"

namespace passmill::storage {
namespace {

constexpr size_t kObjectsPerDeletion = 1000;

std::string contentMd5Of(const std::string& body) {
  std::string digest(16, '\0');
  EVP_Digest(body.data(), body.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
             EVP_md5(), nullptr);
  return absl::Base64Escape(digest);
}

std::string deletionOf(std::span<const std::string> objects) {
  pugi::xml_document document;
  pugi::xml_node list = document.append_child("Delete");
  list.append_child("Quiet").text() = true;
  for (const std::string& object : objects) {
    list.append_child("Object").append_child("Key").text() = object.c_str();
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

// S3 may begin a long answer with 200, and only then say that it failed.
absl::StatusOr<pugi::xml_document> documentOf(const absl::StatusOr<S3Client::Reply>& reply,
                                              const char* root) {
  if (!reply.ok()) return reply.status();
  pugi::xml_document document;
  if (document.load_buffer(reply->body.data(), reply->body.size()) && document.child(root)) {
    return document;
  }
  return absl::FailedPreconditionError(absl::StrCat("the server's answer is no ", root));
}

}  // namespace

std::vector<Lookup> S3Store::get(std::span<const Digest> keys) {
  to_renew_.clear();
  std::vector<Lookup> found;
  found.reserve(keys.size());
  for (const Digest& key : keys) found.push_back(read(objectOf(key)));
  return found;
}

Lookup S3Store::read(const std::string& object) {
  absl::StatusOr<S3Client::Reply> reply =
      s3_.send({.object = object, .max_reply_bytes = options_.max_entry_bytes});
  if (absl::IsNotFound(reply.status())) return Bytes();
  if (!reply.ok()) return reply.status();
  if (reply->age > options_.ttl) return Bytes();
  if (reply->age > options_.ttl / 10) to_renew_.push_back(object);
  return share(std::move(reply->body));
}

absl::Status S3Store::put(const Digest& key, Bytes bytes) {
  if (bytes->size() > options_.max_entry_bytes) return remove({&key, 1});
  // The server answers once it has stored all of it.
  const int timeouts = 1 + static_cast<int>(bytes->size() >> 24);
  return s3_.send({.method = "PUT", .object = objectOf(key), .body = *bytes, .timeouts = timeouts})
      .status();
}

// Unlike a put, a copy cannot bring back what has since been replaced or removed. A server that
// refuses to copy can still be written to.
absl::Status S3Store::renew(std::span<const std::string> names) {
  for (const std::string& object : names) {
    absl::Status status = s3_.send({.method = "PUT",
                                    .object = object,
                                    .headers = {"x-amz-copy-source: " + s3_.copySourceOf(object),
                                                "x-amz-metadata-directive: REPLACE"},
                                    .timeouts = kRemovalTimeouts})
                              .status();
    if (!absl::IsFailedPrecondition(status) && !absl::IsNotFound(status) && !status.ok())
      return status;
  }
  return absl::OkStatus();
}

// The cheapest request whose answer tells a missing object from a missing bucket.
absl::Status S3Store::ping() {
  absl::Status status = s3_.send({.object = options_.folder + "ping"}).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::Status S3Store::tryWriting() {
  const std::string object = options_.folder + "probe";
  absl::Status status = s3_.send({.method = "PUT", .object = object, .body = "-"}).status();
  if (status.ok()) s3_.send({.method = "DELETE", .object = object}).IgnoreError();
  return status;
}

absl::Status S3Store::deleteObjects(std::span<const std::string> objects) {
  while (!objects.empty()) {
    const size_t count = std::min(kObjectsPerDeletion, objects.size());
    const std::string body = deletionOf(objects.first(count));
    objects = objects.subspan(count);
    const auto result = documentOf(s3_.send({.method = "POST",
                                             .query = {{"delete", ""}},
                                             .headers = {"content-md5: " + contentMd5Of(body)},
                                             .body = body,
                                             .timeouts = kRemovalTimeouts}),
                                   "DeleteResult");
    if (!result.ok()) return result.status();
    for (const pugi::xml_node error : result->child("DeleteResult").children("Error")) {
      const std::string code = printable(validUtf8(error.child_value("Code")));
      if (code != "NoSuchKey") return absl::FailedPreconditionError("an object stays: " + code);
    }
  }
  return absl::OkStatus();
}

absl::Status S3Store::remove(std::span<const Digest> keys) {
  std::vector<std::string> objects;
  objects.reserve(keys.size());
  for (const Digest& key : keys) objects.push_back(objectOf(key));
  return deleteObjects(objects);
}

absl::Status S3Store::clear() {
  S3Client::Request listing{.query = {{"list-type", "2"}, {"prefix", options_.folder}},
                            .timeouts = kRemovalTimeouts};
  while (true) {
    const auto document = documentOf(s3_.send(listing), "ListBucketResult");
    if (!document.ok()) return document.status();
    const pugi::xml_node page = document->child("ListBucketResult");
    std::vector<std::string> objects;
    for (const pugi::xml_node listed : page.children("Contents")) {
      std::string object = listed.child_value("Key");
      if (object.starts_with(options_.folder)) objects.push_back(std::move(object));
    }
    if (absl::Status status = deleteObjects(objects); !status.ok()) return status;
    if (!page.child("IsTruncated").text().as_bool()) return absl::OkStatus();
    const std::string next = page.child_value("NextContinuationToken");
    if (std::exchange(listing.query["continuation-token"], next) == next) {
      return absl::FailedPreconditionError("the server's listing does not go on");
    }
  }
}

}  // namespace passmill::storage
