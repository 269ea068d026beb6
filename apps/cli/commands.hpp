// The commands, and the arguments that main.cpp parses for them.
#pragma once

#include <optional>
#include <string>

#include "frit/session.hpp"

namespace frit::cli {

struct DeviceArguments {
  std::string device;
  DeviceNeeds needs;
  std::optional<int> threads;

  /// Sets the thread count, and finds the device: the one named, else FRIT_DEVICE, else the fastest.
  Device apply() const;
};

struct ModelArguments : DeviceArguments {
  std::string model;
  std::string dtype;
  bool tensor_parallel = false;
  bool expert_parallel = false;
  std::string transport = "mpi";
  bool shared = false;
  std::optional<double> gpu_memory;

  /// The processes that share the model. Only the first of them prints results.
  Group ranks() const;
  /// A GPU that is too small for the model keeps room for `context` tokens.
  Model load(std::optional<int64_t> context = {}) const;
  /// "lookup", or a model, which each rank loads whole.
  std::optional<Draft> load_draft(const std::optional<std::string>& source) const;
  /// A text file, or the first rank's standard input for "-".
  std::string read(const std::string& file) const;
  /// The same, but it must not be empty.
  std::string read_template(const std::string& file) const;
};

struct RunArguments : ModelArguments {
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> system;
  std::optional<std::string> template_file;
  /// "lookup", or a model.
  std::optional<std::string> draft;
  bool raw = false;
  /// A context of 0 stands for the model's whole one.
  SessionOptions session;
  /// Its sampling has only what no model sets. The model's files decide what neither it nor the following say.
  GenerateOptions generation;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
};

struct BenchOperatorsArguments : DeviceArguments {
  std::string dtype = "f32";
  /// 0 for the device's default.
  int64_t rows = 0;
  std::vector<std::string> only;
};

struct BenchModelArguments : ModelArguments {
  int64_t prompt_tokens = 512;
  int64_t decode_tokens = 128;
  int64_t depth = 0;
  int64_t sequences = 1;
  int rounds = 5;
  bool profile = false;
};

struct CheckArguments {
  /// Empty for all of them.
  std::string device;
  std::vector<std::string> only;
};

/// A text file, or standard input for "-".
std::string read_input(const std::string& file);

void run(RunArguments arguments);
void tokenize(const std::string& model, const std::string& file, bool add_special);
void score(const ModelArguments& arguments, const std::string& file, int64_t window, bool json);
void convert_model(const std::string& model, const std::string& output, ConvertOptions options);
void pull(const std::string& model);
void list_models(bool json);
void remove_cached(const std::string& model, bool asks);
void list_file(const std::string& path, bool json);
void list_devices(bool json);
void check_devices(const CheckArguments& arguments, bool json);
void list_operators(bool json);
void bench_model(const BenchModelArguments& arguments, bool json);
void bench_operators(const BenchOperatorsArguments& arguments, bool json);

}  // namespace frit::cli
