// What publishers have stored on the service, of work whose inputs are only known once it has run.
//
// A key leads to questionnaires: the questions of some result's facts, without their answers. A
// machine answers them itself, and looks for a product under the key and those answers:
//
//   key ──▶ Questionnaires ──▶ "what is in a.cu?", "is there an inc/vector?", ...
//   key + "a.cu has this digest", "there is no inc/vector", ... ──▶ Product
//
// So the versions that a header has on any number of branches share one questionnaire, and each has
// an entry of its own. Nothing here holds a file's size or time, which mean nothing elsewhere.
#pragma once

#include "client/launcher/cache/memo.h"
#include "client/launcher/service.h"

namespace passmill::launcher {

class PublishedMemo {
 public:
  // Without `use_cache`, or with a private daemon, it holds nothing.
  PublishedMemo(Inspector& inspector, Service& service, bool use_cache)
      : inspector_(inspector),
        service_(service),
        shelf_(use_cache ? service.published() : nullptr) {}

  // The facts have this machine's stamps.
  [[nodiscard]] std::optional<Remembered> find(const Digest& key) const;
  // For work whose key stands for all its inputs.
  [[nodiscard]] bool get(const Digest& key, Product& product) const {
    return shelf_.get(key, product);
  }

  // These do nothing unless this caller may publish.
  void store(const Digest& key, const Remembered& result) const;
  void put(const Digest& key, const Product& product) const;
  [[nodiscard]] bool isWritable() const { return shelf_ && service_.mayPublish(); }

 private:
  void makeNewest(const Digest& key, const Facts& facts) const;

  Inspector& inspector_;
  Service& service_;
  Shelf shelf_;
};

}  // namespace passmill::launcher
