#pragma once

#include <mutex>
#include <utility>
#include <vector>

namespace passmill::server {

// The mailbox of an actor that has no thread of its own. Any thread posts. One that finds nobody
// reading becomes the reader, and takes items until there are none. So one thread at a time acts on
// the items, nobody waits for it, and what it posts itself causes no recursion.
//
// The thread that makes the mailbox is its first reader.
template <class Item>
class Mailbox {
 public:
  // Whether the caller is now the reader.
  [[nodiscard]] bool post(Item item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(std::move(item));
    return !std::exchange(has_reader_, true);
  }

  // For the reader. If there are none, it is the reader no longer.
  std::vector<Item> take() {
    const std::scoped_lock lock(mutex_);
    has_reader_ = !items_.empty();
    return std::exchange(items_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
  bool has_reader_ = true;
};

}  // namespace passmill::server
