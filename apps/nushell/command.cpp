#include "command.hpp"

#include "frit/stream.hpp"

namespace frit::nu {
namespace {

Packed positional(const Parameter& parameter) {
  return Packed::map({{"name", parameter.name}, {"desc", parameter.description}, {"shape", parameter.shape}});
}

Packed named(const Parameter& flag) {
  return Packed::map({{"long", flag.name},
                      {"short", flag.letter != '\0' ? Packed(std::string(1, flag.letter)) : Packed()},
                      {"arg", flag.shape.empty() ? Packed() : Packed(flag.shape)},
                      {"required", flag.required},
                      {"desc", flag.description}});
}

template <class Item>
Packed array_of(const std::vector<Item>& items, const auto& pack) {
  std::vector<Packed> packed(items.size());
  std::transform(items.begin(), items.end(), packed.begin(), pack);
  return Packed::array(packed);
}

}  // namespace

Packed Command::signature() const {
  std::vector<Parameter> with_help = flags;
  with_help.insert(with_help.begin(), {"help", "", "Display the help message for this command", 'h'});
  const size_t first_line = std::min(description.find("\n\n"), description.size());
  const Packed declared =
      Packed::map({{"name", name.empty() ? "frit" : "frit " + name},
                   {"description", description.substr(0, first_line)},
                   {"extra_description", description.substr(std::min(first_line + 2, description.size()))},
                   {"search_terms", Packed::array({"tensor"})},
                   {"required_positional", array_of(required, positional)},
                   {"optional_positional", array_of(optional, positional)},
                   {"rest_positional", rest ? positional(*rest) : Packed()},
                   {"named", array_of(with_help, named)},
                   {"input_output_types", Packed::array({Packed::array({"Any", "Any"})})},
                   {"allow_variants_without_examples", true},
                   {"is_filter", false},
                   {"creates_scope", false},
                   {"allows_unknown_args", false},
                   {"category", "Math"}});
  const auto example = [](const Example& each) {
    return Packed::map({{"example", each.source}, {"description", each.description}, {"result", Packed()}});
  };
  return Packed::map({{"sig", declared}, {"examples", array_of(examples, example)}});
}

Parameter device_flag() {
  return {"device", "String", "An id from `frit devices`. The default is $env.FRIT_DEVICE, else auto"};
}
Parameter dtype_flag() { return {"dtype", "String", "Such as f32, bf16 or i64. The default is f64"}; }
Parameter extents_parameter() { return {"extents", "Any", "One for each axis"}; }
Parameter shape_flag() { return {"shape", "Any", "The extents, in place of arguments"}; }

Invocation::Invocation(Plugin& running, int64_t call_id, Node run, int interrupts_so_far)
    : plugin(running),
      id(call_id),
      interrupts(interrupts_so_far),
      head(run["call"]["head"]),
      values(head),
      call_(run["call"]),
      input_(run["input"]) {
  if (input_.tag().ends_with("Stream")) streamed_ = plugin.engine.collect(input_.body()["id"].integer(), interrupts);
}

std::vector<std::string_view> Invocation::flag_names() const {
  std::vector<std::string_view> names(call_["named"].size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = call_["named"].at(i).at(0)["item"].text();
  return names;
}

Node Invocation::flag(std::string_view name) const {
  const std::vector<std::string_view> names = flag_names();
  const Node value = call_["named"].at(std::find(names.begin(), names.end(), name) - names.begin()).at(1);
  return is_nothing(value) ? Node() : value;
}

bool Invocation::is_set(std::string_view name) const {
  const std::vector<std::string_view> names = flag_names();
  return flag(name) ? content(flag(name)).is_true() : std::count(names.begin(), names.end(), name) > 0;
}

std::optional<DType> Invocation::dtype() const {
  return flag("dtype") ? std::optional(parse_dtype(text_in(flag("dtype"), "--dtype"))) : std::nullopt;
}

Shape Invocation::extents(size_t first) const {
  if (static_cast<bool>(flag("shape")) == (first < argument_count()))
    refuse("give the extents once, as in `frit zeros 2 3` or `frit zeros --shape [2 3]`");
  if (flag("shape")) return Shape(integers_in(flag("shape"), "--shape"));
  Shape shape;
  for (size_t i = first; i < argument_count(); ++i) {
    for (const int64_t extent : integers_in(argument(i), "an extent")) shape.push_back(extent);
  }
  return shape;
}

std::string Invocation::ask_text(const Packed& question) const {
  const Message answer = plugin.engine.ask(id, question, interrupts);
  if (answer.root.tag() == "Error") refuse("{}", answer.root.body()["msg"].text());
  return std::string(content(answer.root["PipelineData"]["Value"].at(0)).text());
}

std::string Invocation::device_name() const {
  const std::string name =
      flag("device") ? text_in(flag("device"), "--device") : ask_text(tagged("GetEnvVar", "FRIT_DEVICE"));
  return name.empty() ? "auto" : name;
}

Device Invocation::device_for(DType dtype) const { return {device_name(), {.f64 = dtype == DType::f64}}; }

std::filesystem::path Invocation::resolve(const std::string& path) const {
  return path.starts_with('/') ? std::filesystem::path(path) : std::filesystem::path(ask_text("GetCurrentDir")) / path;
}

std::vector<Node> Invocation::input_items() const {
  const Node list = input().tag() == "List" ? content(input()) : Node();
  std::vector<Node> items(list.size() + streamed_.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = list ? list.at(i) : streamed_[i].root["List"];
  return items;
}

Cells Invocation::input_cells(const Missing& missing) const {
  if (input_.tag() == "ListStream") return Cells(input_items(), missing);
  if (input_bytes()) refuse("the input is text or binary, expected numbers: parse it first, or use `frit from-npy`");
  if (is_nothing(input())) refuse("nothing was piped in, expected a tensor, a number, a list or a table");
  return Cells(input(), missing);
}

std::optional<std::string> Invocation::input_bytes() const {
  if (input().tag() == "String") return std::string(content(input()).text());
  if (input().tag() == "Binary") return content(input()).bytes();
  if (input_.tag() != "ByteStream") return std::nullopt;
  std::string bytes;
  for (const Message& piece : streamed_) {
    if (const Node error = piece.root["Raw"]["Err"]) refuse("the input failed: {}", error["msg"].text());
    bytes += piece.root["Raw"]["Ok"].bytes();
  }
  return bytes;
}

Tensor Invocation::held(Node value) const {
  return value.tag() == "Custom" ? plugin.handles.find(content(value)) : Tensor();
}

Tensor Invocation::input_tensor() const {
  const Tensor tensor = held(input());
  return tensor ? tensor : input_cells().to_tensor(DType::f64).to(device_for(DType::f64));
}

Tensor Invocation::operand(Node value, const Tensor& like) const { return operand_beside(plugin.handles, value, like); }
Packed Invocation::result(const Tensor& tensor) const { return finished(plugin.handles, tensor, values); }

Tensor operand_beside(Handles& handles, Node value, const Tensor& like) {
  if (value.tag() == "Custom") return handles.find(content(value));
  if (const std::optional<Scalar> number = number_in(value)) return Tensor::number(*number);
  const Cells cells(value);
  return cells.to_tensor(is_float(like.dtype()) ? like.dtype() : cells.kind()).to(like.device());
}

Packed finished(Handles& handles, const Tensor& tensor, const Values& values) {
  Stream::current(tensor.device()).synchronize();
  return handles.mint(tensor, values);
}

}  // namespace frit::nu
