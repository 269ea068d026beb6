#pragma once

#include "server/api/generation.hpp"

namespace frit::server {

/// For the APIs that give one answer as a list of blocks, and stream each as it opens, grows and closes.
class BlockWriter : public AnswerWriter {
 public:
  using AnswerWriter::AnswerWriter;

  void add(size_t index, const Request& request, const Answer& part) final;

 protected:
  enum class Kind : uint8_t { reasoning, text, call };
  struct Block {
    Kind kind;
    size_t index;
    /// Of a call, its arguments.
    std::string text{};
    ToolCall call{};
  };

  /// Before the first block.
  virtual void begin(const Usage& usage) = 0;
  virtual void open(const Block& block) = 0;
  virtual void grow(const Block& block, const std::string& text) = 0;
  virtual void close(const Block& block) = 0;

  /// These are known by the time that the last block closes.
  Finish ending() const { return ending_; }
  const std::string& stop_string() const { return stop_string_; }

 private:
  void write(Kind kind, const std::string& text, const ToolCall& call = {});

  bool has_begun_ = false;
  std::optional<Block> current_;
  Finish ending_ = Finish::not_yet;
  std::string stop_string_;
};

}  // namespace frit::server
