#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "embed.hpp"
#include "frit/config.h"
#include "frit/error.hpp"
#include "frit/schema.hpp"
#include "terminal.hpp"
#if FRIT_HAS_SERVER
#include "serve.hpp"
#endif

namespace frit::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
constexpr int kInterrupted = 130;

/// Every command's arguments. Only those of the command that is run get filled in.
struct Arguments {
  RunArguments run;
  EmbedArguments embed;
  RerankArguments rerank;
  BenchModelArguments bench;
  BenchOperatorsArguments operators;
  CheckArguments check;
  ModelArguments model;
  std::string file;
  bool no_special = false;
  bool json = false;
  bool describe = false;
  bool checks = false;
  bool confirmed = false;
  int64_t window = 512;
  ConvertOptions conversion;
#if FRIT_HAS_SERVER
  ServeArguments serve;
#endif
};

CLI::App& add_report(CLI::App& parent, Arguments& arguments, const char* name, const char* help,
                     std::function<void()> action) {
  CLI::App& command = *parent.add_subcommand(name, help);
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback(std::move(action));
  return command;
}

void add_devices(CLI::App& app, Arguments& a) {
  CLI::App& command = add_report(app, a, "devices", "List the devices, and say why a backend is absent", [&] {
    if (a.checks) return check_devices(a.check, a.json);
    list_devices(a.json);
  });
  CLI::Option* check = command.add_flag("--check", a.checks, "Compare each device's results with known answers");
  command.add_option("--device", a.check.device, "Check only this device")->needs(check);
  command.add_option("--only", a.check.only, "Run only the checks with one of these in their names")->needs(check);
}

#if FRIT_HAS_MODELS
constexpr const char* kModelHelp = "A GGUF file, a Hugging Face folder, a hub name or a hub URL";
constexpr const char* kDraftHelp = "Guess tokens ahead: \"lookup\" in the context, or with this smaller model";

void add_device_options(CLI::App& command, DeviceArguments& arguments) {
  command.add_option("--device", arguments.device,
                     "cpu, cuda:N, vulkan:N, dN, iN or auto (the default, unless FRIT_DEVICE is set)");
  command.add_flag("--needs-subnormals", arguments.needs.subnormals, "Refuse a device that may flush subnormals");
  command.add_option("-t,--threads", arguments.threads, "Threads for CPU operators");
}

void add_loading_options(CLI::App& command, ModelArguments& arguments) {
  add_device_options(command, arguments);
  command.add_option("--dtype", arguments.dtype, "Convert dense weights to f32, f16 or bf16");
  const std::map<std::string, double> units{{"kB", 1e3}, {"MB", 1e6}, {"M", 1e6},     {"MiB", 0x1p20},
                                            {"GB", 1e9}, {"G", 1e9},  {"GiB", 0x1p30}};
  constexpr double kMostBytes = 1e18;
  const auto options =
      CLI::AsNumberWithUnit::Options(CLI::AsNumberWithUnit::CASE_INSENSITIVE | CLI::AsNumberWithUnit::UNIT_REQUIRED);
  command
      .add_option("--gpu-memory", arguments.gpu_memory, "The most of it to use, such as 8GB: the rest stays on the CPU")
      ->transform(CLI::AsNumberWithUnit(units, options))
      ->check(CLI::Range(0.0, kMostBytes));
  command.add_flag("--shared", arguments.shared, "On the CPU, use dense weights where their file is mapped");
  command.add_flag("--tensor-parallel", arguments.tensor_parallel,
                   "Split the matrices among the processes that mpirun started");
  command.add_flag("--expert-parallel", arguments.expert_parallel, "Deal the experts out among them");
  command.add_option("--transport", arguments.transport, "mpi, or nccl if each of them has a CUDA device of its own")
      ->transform(CLI::IsMember({"mpi", "nccl"}, CLI::ignore_case))
      ->capture_default_str();
}

void add_model_options(CLI::App& command, ModelArguments& arguments) {
  command.add_option("model,-m,--model", arguments.model, kModelHelp)->required();
  add_loading_options(command, arguments);
}

std::array<CLI::Option*, 3> add_template_options(CLI::App& command, std::string& format,
                                                 std::optional<std::string>& file, std::string& variables) {
  CLI::Option* named = command.add_option(
      "--chat-format", format, "chatml, llama2, llama3, mistral or zephyr, in place of the model's template");
  return {
      named,
      command.add_option("--chat-template", file, "A file that holds a template in Jinja, likewise")->excludes(named),
      command.add_option("--template-args", variables,
                         R"(Variables for the template in JSON, such as '{"enable_thinking": false}')")};
}

void add_cache_dtype(CLI::App& command, std::optional<DType>& dtype) {
  command
      .add_option_function<std::string>(
          "--cache-dtype", [&](const std::string& name) { dtype = parse_dtype(name); },
          "The KV cache's type: by default f16, or f32 for an f32 model")
      ->transform(CLI::IsMember({"f16", "bf16", "f32", "f8_e4m3"}, CLI::ignore_case));
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Answer a prompt, or chat");
  add_model_options(command, arguments);
  command.add_option_function<std::string>(
      "prompt,-p,--prompt", [&](const std::string& text) { arguments.prompt = text; },
      "The prompt, which any piped text follows. Without it there is a chat, in which each piped line is a turn");
  command
      .add_option("-f,--file", arguments.prompt_file, "A file that holds the prompt, or - for all of standard input")
      ->excludes("--prompt");
  command.add_option("-n,--max-tokens,--n-predict", arguments.generation.max_tokens,
                     "The most tokens in an answer, or -1 for no limit");
  CLI::Option* raw = command.add_flag("--raw", arguments.raw, "Continue the text, without the chat format");
  command.add_option("--system,--system-prompt", arguments.system, "The system message")->excludes(raw);
  for (CLI::Option* option : add_template_options(command, arguments.generation.chat_format, arguments.template_file,
                                                  arguments.generation.template_args))
    option->excludes(raw);
  command.add_option("-c,--context,--ctx-size", arguments.session.context,
                     "Tokens to keep: by default the model's, as far as memory allows. 0 is all of the model's");
  add_cache_dtype(command, arguments.session.cache_dtype);
  command.add_option("--temperature,--temp", arguments.temperature,
                     "0 always picks the likeliest token. By default, the model's files say how to sample");
  command.add_option("--top-k", arguments.top_k, "Draw from this many likeliest tokens");
  command.add_option("--top-p", arguments.top_p, "Draw from the likeliest tokens that make up this probability");
  command.add_option("--min-p", arguments.min_p, "Leave out tokens less than this share as likely as the likeliest");
  command.add_option("--repetition-penalty,--repeat-penalty", arguments.repetition_penalty,
                     "Above 1, earlier tokens get less likely");
  command.add_option("--presence-penalty", arguments.generation.sampling.presence_penalty,
                     "Taken off the logit of each token that the answer has");
  command.add_option("--frequency-penalty", arguments.generation.sampling.frequency_penalty,
                     "The same, for each time that it has it");
  CLI::Option* schema =
      command.add_option("-j,--json-schema", arguments.generation.json_schema,
                         "The answer is JSON that follows this schema, which may also be a file's name");
  CLI::Option* regex =
      command.add_option("--regex", arguments.generation.regex, "The answer matches this")->excludes(schema);
  command
      .add_option("--grammar", arguments.generation.grammar,
                  "The answer follows this grammar in GBNF, or that in this file")
      ->excludes(schema, regex);
  command.add_option("--draft", arguments.draft, kDraftHelp);
  command.add_option("-s,--seed", arguments.generation.sampling.seed, "Makes sampling repeatable");
  command.add_option("--stop", arguments.generation.stop, "End before this text. May be repeated")
      ->allow_extra_args(false);
  command.callback([&] { run(arguments); });
}

#if FRIT_HAS_SERVER
void add_serve(CLI::App& app, ServeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("serve", "Serve OpenAI's and Anthropic's APIs, and a chat page");
  const auto add_list = [&](const char* flag, std::vector<std::string>& values, const std::string& help) {
    command.add_option(flag, values, help + ". May be repeated")->allow_extra_args(false);
  };
  const auto add_limit = [&](const char* flag, int& value, const char* help) {
    command.add_option(flag, value, help)->check(CLI::Range(1, 1'000'000))->capture_default_str();
  };
  server::ServerOptions& server = arguments.server;
  command.add_option("model,-m,--model", arguments.models, kModelHelp)->required();
  add_list("--name,--alias", arguments.names, "What clients call each model, in their order");
  command.add_option("--host", server.host, "The address to listen on. All but the loopback need an API key")
      ->capture_default_str();
  command.add_option("--port", server.port, "0 takes any free one")->capture_default_str();
  add_list("--api-key", server.api_keys, "A key that clients must send: by default FRIT_API_KEY, if that is set");
  add_list("--allow-host", server.allowed_hosts, "A further name that clients know the server by, or *");
  add_list("--allow-origin", server.allowed_origins, "A web page's origin that may call the server, or *");
  add_limit("--max-requests", server.max_requests, "The most that may be running or waiting");
  add_limit("--max-connections", server.max_connections, "The most that may be open");
  add_limit("--client-timeout", server.client_timeout, "Seconds for a client to send a request, or to read on");

  add_loading_options(command, arguments);
  add_template_options(command, arguments.chat.chat_format, arguments.template_file, arguments.chat.template_args);
  EngineOptions& engine = arguments.engine;
  command.add_option("-c,--context,--ctx-size", engine.context,
                     "The most tokens in a request: by default the model's, as far as memory allows");
  command.add_option("--cache-bytes", engine.cache_bytes, "The KV cache's size: by default it grows as it is needed");
  add_cache_dtype(command, engine.cache_dtype);
  command
      .add_option("--step-tokens", engine.step_tokens, "The most tokens in a step. Half as many answers run at once")
      ->capture_default_str();
  command.add_option("--draft", arguments.draft, kDraftHelp);
  command.add_flag("--reproducible", engine.reproducible, "An answer does not depend on what else the server does");
  command.callback([&] { serve(arguments); });
}
#endif

void add_text_commands(CLI::App& app, Arguments& a) {
  CLI::App& tokens = *app.add_subcommand("tokenize", "Print a text's token ids as one JSON array");
  tokens.add_option("model,-m,--model", a.model.model, kModelHelp)->required();
  tokens.add_option("-f,--file", a.file, "The text, or - for standard input")->required();
  tokens.add_flag("--no-special", a.no_special, "Do not add a beginning-of-text token");
  tokens.callback([&] { tokenize(a.model.model, a.file, !a.no_special); });

  CLI::App& scoring = add_report(app, a, "perplexity", "Measure how well a model predicts a text",
                                 [&] { score(a.model, a.file, a.window, a.json); });
  add_model_options(scoring, a.model);
  scoring.add_option("-f,--file", a.file, "The text, or - for standard input")->required();
  scoring.add_option("-c,--context,--ctx-size", a.window, "Tokens in a window, whose second half is scored")
      ->capture_default_str();
}

/// A flag and its opposite. With neither, `choice` stays empty.
void add_choice(CLI::App& command, const char* names, std::optional<bool>& choice, const char* help) {
  command.add_flag_function(
      names, [&choice](int64_t count) { choice = count > 0; }, help);
}

/// What `embed` and `rerank` share.
void add_texts_options(CLI::App& command, const char* name, TextsArguments& arguments, auto& options) {
  CLI::Option* texts = command.add_option(name, arguments.texts, "Without any, each line of standard input is one");
  command.add_option("-f,--file", arguments.file, "A file with one on each line")->excludes(texts);
  CLI::Option* named = command.add_option("--prompt-name", options.prompt_name, "One of the model's own prompts");
  command.add_option("--prompt", options.prompt, "The prompt itself, such as 'query: '")->excludes(named);
  command.add_flag("--truncate", options.truncate, "Cut what is longer than the model's limit, and do not fail");
}

void add_embed(CLI::App& app, EmbedArguments& arguments) {
  CLI::App& command = *app.add_subcommand("embed", "Print each text's embedding, as a JSON array on a line");
  add_model_options(command, arguments);
  add_texts_options(command, "texts", arguments, arguments.options);
  command.add_option("--pooling", arguments.options.pooling, "mean, cls, max or lasttoken, in place of the model's");
  add_choice(command, "--normalize,!--no-normalize", arguments.options.normalize,
             "Scale each vector to length 1, or not. By default, the model's files say");
  command.add_option("--dimensions", arguments.options.dimensions, "Keep only this many of each vector's first values");
  CLI::Option* output = command.add_option("-o,--output", arguments.output, "Write a .npy file instead");
  command.add_flag("--force", arguments.overwrite, "Replace that file if it exists")->needs(output);
  command.callback([&] { embed(arguments); });
}

void add_rerank(CLI::App& app, RerankArguments& arguments) {
  CLI::App& command = *app.add_subcommand("rerank", "Print how well each document answers a query, a score on a line");
  add_model_options(command, arguments);
  command.add_option("query", arguments.query, "The query")->required();
  add_texts_options(command, "documents", arguments, arguments.options);
  add_choice(command, "--sigmoid,!--no-sigmoid", arguments.options.sigmoid,
             "Give probabilities, or logits. By default, the model's files say");
  command.callback([&] { rerank(arguments); });
}

void add_convert(CLI::App& app, Arguments& a) {
  CLI::App& command = *app.add_subcommand("convert", "Write a model as GGUF");
  command.add_option("model", a.model.model, kModelHelp)->required();
  command.add_option("output", a.file, "The GGUF file")->required();
  command.add_option("--quant", a.conversion.quant, "f32, f16, bf16, q8_0, q4_0, q4_k_m, q5_k_m or q6_k")
      ->capture_default_str();
  command.add_flag("--force", a.conversion.overwrite, "Replace the file if it exists");
  command.callback([&] { convert_model(a.model.model, a.file, a.conversion); });
}

void add_cache_commands(CLI::App& app, Arguments& a) {
  constexpr const char* kNameHelp = "owner/name[@revision][:quantisation], or a hub URL";
  CLI::App& download = *app.add_subcommand("pull", "Download a model, or bring it up to date");
  download.add_option("model", a.model.model, kNameHelp)->required();
  download.callback([&] { pull(a.model.model); });

  add_report(app, a, "list", "List the downloaded models", [&] { list_models(a.json); });

  CLI::App& removal = *app.add_subcommand("rm", "Delete a downloaded model");
  removal.add_option("model", a.model.model, kNameHelp)->required();
  removal.add_flag("-y,--yes", a.confirmed, "Do not ask");
  removal.callback([&] { remove_cached(a.model.model, !a.confirmed); });
}

void add_benchmarks(CLI::App& app, Arguments& a) {
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  CLI::App& model = add_report(bench, a, "model", "Time a prompt, and decoding", [&] { bench_model(a.bench, a.json); });
  add_model_options(model, a.bench);
  model.add_option("-p", a.bench.prompt_tokens, "Tokens in the prompt")->capture_default_str();
  model.add_option("-n", a.bench.decode_tokens, "Tokens to decode")->capture_default_str();
  model.add_option("--depth", a.bench.depth, "Tokens in the cache before decoding")->capture_default_str();
  model.add_option("--sequences", a.bench.sequences, "Also decode this many sequences together");
  model.add_option("--rounds", a.bench.rounds, "Timed repeats, after a warm-up")->capture_default_str();
#if FRIT_HAS_ALL_OPERATORS
  model.add_flag("--profile", a.bench.profile, "Also give each operator's time, and its share of the device's limit");
  CLI::App& ops = add_report(bench, a, "ops", "Time operators", [&] { bench_operators(a.operators, a.json); });
  add_device_options(ops, a.operators);
  ops.add_option("--dtype", a.operators.dtype, "f16, bf16, f32 or f64")->capture_default_str();
  ops.add_option("--rows", a.operators.rows, "Rows of 4,096 values in each tensor (32768 on a GPU, 4096 on the CPU)");
  ops.add_option("--only", a.operators.only, "Time only these operators");
#endif
}
#endif

/// After a failed parse. CLI11 reads llama.cpp's short flags of several letters as one letter and its value.
std::string unknown_flag(const CLI::App& app, std::span<char*> words) {
  constexpr std::array<std::string_view, 10> kOfLlamaCpp{"-hf",  "-ngl", "-ncmoe", "-fa", "-sys",
                                                         "-ctk", "-ctv", "-np",    "-md", "-ts"};
  if (const auto found = std::ranges::find_first_of(words, kOfLlamaCpp); found != words.end()) return *found;
  const std::vector<std::string> unread = app.remaining(/*recurse=*/true);
  const auto found =
      std::ranges::find_if(unread, [](const std::string& word) { return word.size() > 2 && word.starts_with("--"); });
  return found != unread.end() ? *found : "";
}

int dispatch(int argc, char** argv) {
  Arguments a;
  CLI::App app("Runs language models and tensor operators on the CPU and on GPUs.", "frit");
  app.set_version_flag("--version", "frit " + std::string(version()));
  app.require_subcommand(0, 1);
#if FRIT_HAS_MODELS
  add_run(app, a.run);
#if FRIT_HAS_SERVER
  add_serve(app, a.serve);
#endif
  add_text_commands(app, a);
  add_embed(app, a.embed);
  add_rerank(app, a.rerank);
  add_convert(app, a);
  add_cache_commands(app, a);
  add_benchmarks(app, a);
#endif
#if FRIT_HAS_FILES
  add_report(app, a, "inspect", "List the tensors of a file or a model", [&] { list_file(a.file, a.json); })
      .add_option("file", a.file, "A GGUF, safetensors, NPY or NPZ file, or a model as for run")
      ->required();
#endif
  add_devices(app, a);
  add_report(app, a, "ops", "List how each backend runs each operator", [&] {
    if (a.describe) {
      print(describe_operators());
    } else {
      list_operators(a.json);
    }
  }).add_flag("--describe", a.describe, "Print JSON that also has each operator's fields, and every backend built");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // An unknown flag's value is taken for a prompt or a model, and CLI11 would complain of that instead.
    if (const std::string flag = unknown_flag(app, {argv + 1, argv + argc}); !flag.empty()) {
      complain("frit: error: " + flag + " is not one of this command's flags. --help lists them.");
      return kMisused;
    }
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kMisused;
  }
  return interrupted() ? kInterrupted : 0;
}

}  // namespace
}  // namespace frit::cli

int main(int argc, char** argv) {
  using namespace frit::cli;
  try {
    return dispatch(argc, argv);
  } catch (const std::exception& error) {
    complain(interrupted() ? "interrupted" : "frit: error: " + std::string(error.what()));
    return interrupted() ? kInterrupted : kFailed;
  }
}
