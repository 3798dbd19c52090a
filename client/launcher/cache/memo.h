// The cache of work whose inputs are only known once it has run. A key stands for what was asked,
// and leads to the last few results. Each is right for as long as its facts hold:
//
//   key ──▶ Variants ──▶ Facts     "a.cu has this digest", "there is no inc/vector", ...
//                   └──▶ Product   files and messages
//
// The user's own folder is asked first, and then what others have published on the service.
#pragma once

#include <absl/status/statusor.h>

#include "client/launcher/cache/inspector.h"

namespace passmill::launcher {

using cache::Product;

struct Remembered {
  Facts facts;
  Product product;
};

class Memo {
 public:
  Memo(Inspector& inspector, Shelf own) : inspector_(inspector), own_(own) {}

  [[nodiscard]] Shelf own() const { return own_; }

  // NOT_FOUND if the key is new. Otherwise the error says which input changed.
  absl::StatusOr<Remembered> find(const Digest& key) const;
  // What it finds there is copied to the user's folder.
  absl::StatusOr<Remembered> findPublished(const Digest& key, Shelf published) const;

  void store(const Digest& key, const Remembered& result, Shelf published = Shelf(nullptr)) const;

 private:
  absl::StatusOr<Remembered> findOn(Shelf shelf, const Digest& key, bool refresh) const;

  Inspector& inspector_;
  Shelf own_;
};

}  // namespace passmill::launcher
