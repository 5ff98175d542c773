#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "runtime/key.h"

namespace warpkiln::runtime {

/// While it lives, other threads that claim the same key of the same table wait. A fork's child inherits no claims.
class Claim {
 public:
  Claim(const void* table, const Key& key);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  const void* table_;
  const Key* key_;
};

/// Values that are made once and then kept. Finding one takes no lock, and different ones are made in parallel.
template <typename Value>
class OnceTable {
 public:
  OnceTable() = default;
  OnceTable(const OnceTable&) = delete;
  OnceTable& operator=(const OnceTable&) = delete;
  ~OnceTable() {
    for (auto& bucket : buckets_) {
      for (std::unique_ptr<Node> node(bucket.load()); node != nullptr;) node.reset(node->next);
    }
  }

  /// `make` returns a `std::unique_ptr<Value>`. If it throws, the next caller tries again.
  template <typename Make>
  Value& get(const Key& key, const Make& make) {
    std::atomic<Node*>& bucket = buckets_[key.hash() % buckets_.size()];
    if (Value* found = find(bucket, key)) return *found;
    const Claim claim(this, key);
    if (Value* found = find(bucket, key)) return *found;
    std::unique_ptr<Value> value = make();
    auto* node = new Node{key, std::move(value), bucket.load()};
    while (!bucket.compare_exchange_weak(node->next, node)) {
    }
    return *node->value;
  }

 private:
  struct Node {
    Key key;
    std::unique_ptr<Value> value;
    Node* next;
  };

  static Value* find(const std::atomic<Node*>& bucket, const Key& key) {
    for (Node* node = bucket.load(std::memory_order_acquire); node != nullptr; node = node->next) {
      if (node->key == key) return node->value.get();
    }
    return nullptr;
  }

  std::array<std::atomic<Node*>, 256> buckets_{};
};

}  // namespace warpkiln::runtime
