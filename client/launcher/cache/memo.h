// The cache of work whose inputs are only known once it has run. A key stands for what was asked,
// and leads to the last few results. Each is right for as long as its facts hold:
//
//   key ──▶ Variants ──▶ Facts     "a.cu has this digest", "there is no inc/vector", ...
//                   └──▶ Product   files and messages
//
// This is the user's own folder. published_memo.h has the same for the fleet.
#pragma once

#include <absl/status/statusor.h>

#include "client/launcher/cache/inspector.h"

namespace passmill::launcher {

using cache::Product;

struct Remembered {
  Facts facts;
  Product product;
};

// Of the questions and their answers, without the stamps.
Digest keyOfFacts(const Facts& facts);

class Memo {
 public:
  Memo(Inspector& inspector, Shelf own) : inspector_(inspector), own_(own) {}

  [[nodiscard]] Shelf own() const { return own_; }

  // NOT_FOUND if the key is new. Otherwise the error says which input changed.
  absl::StatusOr<Remembered> find(const Digest& key) const;
  void store(const Digest& key, const Remembered& result) const;

 private:
  Inspector& inspector_;
  Shelf own_;
};

}  // namespace passmill::launcher
