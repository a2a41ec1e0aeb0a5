#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/layouts/view.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "support/containers.h"

namespace stage {

// Storage in memory, which counts the requests made of it. A link may lead to a sibling only.
class MemoryView final : public View {
 public:
  static constexpr Time kStart{std::chrono::days(20'000)};

  void write(const std::string& path, std::string content) {
    add(path).content = std::move(content);
  }
  void make_folder(const std::string& path) { add(path).is_folder = true; }
  void link(const std::string& path, std::string target) { add(path).target = std::move(target); }
  void touch(const std::string& path, std::chrono::seconds after_start) {
    nodes_.at(path).modified = kStart + after_start;
  }
  void deny_listing(const std::string& path) { nodes_.at(path).is_denied = true; }
  void remove(const std::string& path) {
    STAGE_CHECK(nodes_.at(parent_of(path)).names.erase(name_of(path)) == 1);
    std::erase_if(nodes_, [&](const auto& node) { return is_within(node.first, path); });
  }
  const std::string& content(const std::string& path) const { return nodes_.at(path).content; }
  std::size_t requests() const { return requests_; }

  std::optional<FileFacts> facts(const std::string& path) const override {
    const Node* node = follow(path);
    if (node == nullptr) return std::nullopt;
    return FileFacts{node->is_folder, node->content.size(), node->modified};
  }

  std::vector<std::string> names(const std::string& folder) const override {
    const Node* node = follow(folder);
    if (node == nullptr) return {};
    if (node->is_denied) throw Error(Failure::kDenied, "cannot list " + folder);
    return {node->names.begin(), node->names.end()};
  }

  std::optional<std::string> link_target(const std::string& path) const override {
    ++requests_;
    const auto found = nodes_.find(path);
    return found == nodes_.end() ? std::nullopt : found->second.target;
  }

  std::unique_ptr<Bytes> open(const std::string& path) const override {
    const Node* node = follow(path);
    if (node == nullptr || node->is_folder) return nullptr;
    return std::make_unique<MemoryBytes>(node->content);
  }

  // Backwards, since no caller may count on the order.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    while (count > 0) body(--count);
  }

  Time now() const override { return kStart + std::chrono::days(1); }

 private:
  struct Node {
    bool is_folder = false;
    bool is_denied = false;
    std::string content;
    std::set<std::string> names;
    std::optional<std::string> target;
    Time modified = kStart;
  };

  Node& add(const std::string& path) {
    if (path != "/") {
      make_folder(parent_of(path));
      nodes_[parent_of(path)].names.insert(name_of(path));
    }
    return nodes_[path];
  }

  const Node* follow(const std::string& path) const {
    ++requests_;
    auto found = nodes_.find(path);
    if (found != nodes_.end() && found->second.target) {
      found = nodes_.find(join(parent_of(path), name_of(*found->second.target)));
    }
    return found == nodes_.end() ? nullptr : &found->second;
  }

  std::map<std::string, Node> nodes_;
  mutable std::size_t requests_ = 0;
};

}  // namespace stage
