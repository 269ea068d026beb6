#include "llm/loading/parts.hpp"

#include "core/fail.hpp"
#include "frit/ops/movement.hpp"

namespace frit::llm {

std::string StoredPart::name_in(const PartNames& names) const {
  const std::string prefix = layer < 0 ? "" : fmt::format("{}.{}.", names.layer_prefix, layer);
  return prefix + names.*role + (is_bias ? ".bias" : ".weight");
}

Tensor StoredPart::values() const {
  if (pieces.empty()) return tensor;
  Tensor joined = Tensor::empty(tensor.shape(), tensor.dtype(), Device::cpu());
  const int64_t each = tensor.size(0) / std::ssize(pieces);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    const bool is_stack = pieces[i].rank() < tensor.rank();
    copy(pieces[i], {.out = is_stack ? joined.select(0, i) : joined.slice(0, i * each, (i + 1) * each)});
  }
  return joined;
}

void StoredPart::release_from(const Checkpoint& file) const {
  for (const Tensor& view : pieces.empty() ? std::span(&tensor, 1) : pieces) file.release(view);
}

namespace {

Tensor checked_view(const Checkpoint& file, const std::string& name, const Shape& expected) {
  Tensor stored = file.view(name);
  require(stored.shape() == expected, "tensor {} has shape {}, expected {}", name, stored.shape(), expected);
  if (!(is_float(stored.dtype()) && stored.dtype() != DType::f64) && !(is_block(stored.dtype()) && stored.rank() > 1)) {
    fail(ErrorKind::type, "tensor {} has dtype {}, which a model cannot compute with", name, stored.dtype());
  }
  return stored;
}

void find_views(StoredPart& part, const Architecture& model, const Checkpoint& file, const Shape& shape) {
  const std::string name = part.name_in(model.parts);
  if (const size_t slot = name.find("{}"); slot != std::string::npos) {
    for (int64_t expert = 0; expert < shape[0]; ++expert) {
      const std::string own = std::string(name).replace(slot, 2, std::to_string(expert));
      part.pieces.push_back(checked_view(file, own, shape.without(0)));
      require(part.pieces.back().dtype() == part.pieces[0].dtype(), "tensor {} differs in dtype from expert 0's", own);
    }
    part.tensor = Tensor::describe(shape, part.pieces[0].dtype());
  } else if (model.transposed && part.layer >= 0 && shape.rank() == 2) {
    part.tensor = checked_view(file, name, {shape[1], shape[0]}).swap_axes(0, 1);
  } else {
    part.tensor = checked_view(file, name, shape);
  }
}

}  // namespace

int64_t vocabulary_rows(const Architecture& model, const Checkpoint& file) {
  const Shape table = file.view(model.parts.embedding + ".weight").shape();
  require(table.rank() == 2 && table[0] > 0 && table[0] <= INT32_MAX && table[1] == model.width,
          "the embedding has shape {}, expected [tokens, {}]", table, model.width);
  return table[0];
}

void for_each_part(const Architecture& model, const Checkpoint& file,
                   const std::function<void(const StoredPart&)>& visit) {
  using P = PartNames;
  const bool gpt2 = model.block == Block::gpt2;
  int64_t layer = -1;
  const auto take = [&](StoredPart part, const Shape& shape) {
    find_views(part, model, file, shape);
    visit(part);
  };
  const auto refuse = [&](const StoredPart& part) {
    const std::string name = part.name_in(model.parts);
    require(!file.has(name), "tensor {} is not supported in this architecture", name);
  };
  // A weight, and its bias if the file has one.
  const auto both = [&](Role role, const Shape& shape, bool may_have_bias = true) {
    take({role, layer, false}, shape);
    const StoredPart bias{role, layer, true};
    if (!may_have_bias) refuse(bias);
    if (file.has(bias.name_in(model.parts))) take(bias, {shape[0]});
  };

  refuse({&P::output, layer, true});
  const Shape table{vocabulary_rows(model, file), model.width};
  const bool tied = model.tied && !file.has(model.parts.output + ".weight");
  if (!tied) take({&P::output, layer, false, true}, table);
  take({&P::embedding, layer, false, tied}, table);
  if (gpt2) take({&P::positions, layer, false}, {model.context, model.width});
  both(&P::final_norm, {model.width}, gpt2);
  const int64_t q_rows = model.heads * model.head_dim;
  const int64_t kv_rows = model.kv_heads * model.head_dim;
  for (layer = 0; layer < model.layers; ++layer) {
    both(&P::attention_norm, {model.width}, gpt2);
    if (gpt2) {
      both(&P::qkv, {q_rows + 2 * kv_rows, model.width});
    } else {
      both(&P::q, {q_rows, model.width});
      for (const Role role : {&P::k, &P::v}) both(role, {kv_rows, model.width});
    }
    for (const Role role : {&P::q_norm, &P::k_norm}) {
      model.head_norms ? both(role, {model.head_dim}, false) : refuse({role, layer, false});
    }
    both(&P::attention_output, {model.width, q_rows});
    both(&P::feed_forward_norm, {model.width}, gpt2);
    if (model.experts > 0) {
      both(&P::router, {model.experts, model.width}, false);
      both(&P::expert_up, {model.experts, model.hidden, model.width}, false);
      both(&P::expert_gate, {model.experts, model.hidden, model.width}, false);
      both(&P::expert_down, {model.experts, model.width, model.hidden}, false);
      continue;
    }
    both(&P::up, {model.hidden, model.width}, gpt2);
    if (!gpt2) both(&P::gate, {model.hidden, model.width}, false);
    both(&P::down, {model.width, model.hidden});
  }
}

}  // namespace frit::llm
