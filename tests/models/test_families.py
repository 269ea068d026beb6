"""The families that go beyond Llama's layout. Every prompt is longer than the windows, and than a step."""

import json

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

import frit
from support import family_models
from support.byte_pairs import added_token, tokenizer_json
from support.family_models import CONFIGS, DENSE, recorded
from support.gguf_export import finish
from support.sessions import stepwise_logits
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS

each_family = pytest.mark.parametrize("name", DENSE)


@pytest.fixture
def _few_on_software_vulkan(device, name):
    if "software" in device.features and name != "qwen3_5":
        pytest.skip("one family is enough for software Vulkan")


def assert_as_recorded(logits, name, rows=slice(None)):
    assert relative_error(logits, recorded()[name][rows]) < 1e-4


@each_family
@pytest.mark.usefixtures("_few_on_software_vulkan")
def test_a_folder_gives_the_logits_of_transformers(device, family_folders, name):
    model = frit.Model.load(family_folders[name], device)
    assert_as_recorded(model.logits(IDS).numpy()[KEPT_ROWS], name)
    assert_as_recorded(stepwise_logits(model, IDS[:3], 1), name, slice(3))
    assert_as_recorded(stepwise_logits(model, IDS, 510)[-1], name, -1)


@each_family
@pytest.mark.usefixtures("_few_on_software_vulkan")
def test_the_gguf_of_llama_cpp_gives_them(device, tmp_path, name):
    model = frit.Model.load(family_models.write_gguf(tmp_path / "model.gguf", name), device)
    assert_as_recorded(model.logits(IDS).numpy()[KEPT_ROWS], name)


@each_family
def test_a_converted_file_agrees_with_that_of_llama_cpp(family_folders, tmp_path, name):
    frit.convert(family_folders[name], tmp_path / "ours.gguf", quant="f32")
    assert_as_recorded(frit.Model.load(tmp_path / "ours.gguf", "cpu").logits(IDS).numpy()[KEPT_ROWS], name)
    ours, theirs = map(
        gguf.GGUFReader, [tmp_path / "ours.gguf", family_models.write_gguf(tmp_path / "theirs.gguf", name)]
    )
    architecture = theirs.fields["general.architecture"].contents()
    for key, field in theirs.fields.items():
        if key.startswith(f"{architecture}.") and not key.endswith(("vocab_size", "dimension_sections")):
            np.testing.assert_allclose(
                *np.broadcast_arrays(*(same_kind(each.fields[key].contents(), field) for each in (ours, theirs))),
                err_msg=key,
            )
    written = {each.name: each.data for each in ours.tensors}
    # Its runner reads these joined or apart.
    for each in [
        each for each in theirs.tensors if not any(part in each.name for part in ("qkv_gate", "beta_alpha", "gate_up"))
    ]:
        np.testing.assert_allclose(written[each.name].squeeze(), each.data.squeeze(), rtol=1e-6, err_msg=each.name)


def same_kind(value, field):
    return value == field.contents() if isinstance(value, str) else value


@each_family
@pytest.mark.usefixtures("_few_on_software_vulkan")
def test_sequences_rewind_and_go_on_together(device, family_folders, name):
    batch = frit.Batch(frit.Model.load(family_folders[name], device), 3)
    batch.append(0, IDS[:300])
    batch.append(1, [*IDS[:17], 5])
    batch.append(2, IDS[:511])
    batch.step([2, 1], [9, 9])
    for sequence, count in enumerate([45, 2, 1]):
        batch.rewind(sequence, count)
    assert_as_recorded(batch.step([0, 1, 2], [IDS[255], IDS[17], IDS[511]]).numpy(), name, [4, 3, 6])
    assert_as_recorded(batch.step([2, 0], [IDS[512], IDS[256]]).numpy(), name, [7, 5])


@each_family
@pytest.mark.usefixtures("_few_on_software_vulkan")
def test_blocks_cost_no_more_than_their_rounding(device, family_folders, tmp_path, name):
    """Activations are rounded as the weights are, so they do about as much harm. That differs much by family."""
    frit.convert(family_folders[name], tmp_path / "blocks.gguf", quant="q8_0")
    frit.convert(tmp_path / "blocks.gguf", tmp_path / "rounded.gguf", quant="f32")
    blocks, rounded = (frit.Model.load(tmp_path / f"{each}.gguf", device) for each in ("blocks", "rounded"))
    expected = rounded.logits(IDS[:80]).numpy()

    def usual_error(logits, expected):
        """Rounding can turn a close choice of experts, and with it a whole row."""
        return np.median(list(map(relative_error, logits, expected)))

    harm = usual_error(expected, frit.Model.load(family_folders[name], device).logits(IDS[:80]).numpy())
    assert harm < 0.5, "unrelated logits would give 1.4"
    assert usual_error(blocks.logits(IDS[:80]).numpy(), expected) < 2 * harm
    assert usual_error(stepwise_logits(blocks, IDS[:80], 70), expected[69:]) < 2 * harm


def test_mxfp4_experts_load_as_they_are(device, family_folders, tmp_path):
    name = "gpt_oss_mxfp4"
    frit.convert(family_folders[name], tmp_path / "ours.gguf", quant="q8_0")
    assert frit.load(tmp_path / "ours.gguf")["blk.0.ffn_up_exps.weight"].dtype == frit.mxfp4
    sources = family_folders[name], family_models.write_gguf(tmp_path / "theirs.gguf", name)
    logits, same = (frit.Model.load(each, device).logits(IDS[:18]).numpy()[KEPT_ROWS[:4]] for each in sources)
    assert np.median(list(map(relative_error, logits, recorded()[name]))) < 2e-2
    assert relative_error(same, logits) < 1e-2


@pytest.mark.parametrize(
    ("name", "wrapper", "prefix"),
    [
        ("qwen3_5", "qwen3_5", "model.language_model."),
        ("gemma3", "gemma3", "language_model.model."),
        ("gemma4", "gemma4", "model.language_model."),
        ("ministral3", "mistral3", "language_model.model."),
    ],
)
def test_a_model_with_a_vision_tower_loads_as_its_text_model(tmp_path, name, wrapper, prefix):
    tensors = {key.replace("model.", prefix): values for key, values in family_models.weights(name).items()}
    tensors["vision_tower.layers.0.weight"] = tensors["mtp.fc.weight"] = np.zeros(3, np.float32)
    config = {"model_type": wrapper, "text_config": CONFIGS[name] | {"eos_token_id": 7}, "vision_config": {}}
    model = frit.Model.load(family_models.write_folder(tmp_path, name, tensors, config), "cpu")
    assert_as_recorded(model.logits(IDS[:3]).numpy(), name, slice(3))
    assert 7 in model.tokenizer.end_tokens


def test_gemma_4_has_a_second_model_type(tmp_path):
    config = {key: value for key, value in CONFIGS["gemma4"].items() if "per_layer_input" not in key}
    folder = family_models.write_folder(tmp_path, "gemma4", config=config | {"model_type": "gemma4_unified_text"})
    assert_as_recorded(frit.Model.load(folder, "cpu").logits(IDS[:3]).numpy(), "gemma4", slice(3))


def test_suppressed_tokens_are_among_the_defaults(tmp_path):
    (family_models.write_folder(tmp_path, "gemma4") / "generation_config.json").write_text(
        '{"suppress_tokens": [5, 9]}'
    )
    frit.convert(tmp_path, tmp_path / "model.gguf")
    for source in tmp_path, tmp_path / "model.gguf":
        model = frit.Model.load(source, "cpu")
        assert (model.generation_defaults, model.tokenizer.end_tokens[0]) == (
            {"logit_bias": {5: -np.inf, 9: -np.inf}},
            0,
        )


def test_an_added_token_beyond_the_embedding_is_left_out_of_gguf(tmp_path):
    content = tokenizer_json("smollm")
    size = len(Tokenizer.from_str(json.dumps(content)).get_vocab())
    tensors = family_models.weights("gemma3")
    tensors["model.embed_tokens.weight"] = tensors["model.embed_tokens.weight"][:size]
    content["added_tokens"].append(added_token("<image>", id=size, special=True))
    (family_models.write_folder(tmp_path, "gemma3", tensors) / "tokenizer.json").write_text(json.dumps(content))
    frit.convert(tmp_path, tmp_path / "model.gguf")
    assert len(gguf.GGUFReader(tmp_path / "model.gguf").fields["tokenizer.ggml.tokens"].data) == size


def test_experts_may_be_stacked_in_a_folder(tmp_path):
    tensors = family_models.weights("qwen3_5_moe")
    for layer in range(4):
        stem = f"model.layers.{layer}.mlp.experts"
        gate, up, down = (
            np.stack([tensors.pop(f"{stem}.{i}.{part}_proj.weight") for i in range(4)])
            for part in ("gate", "up", "down")
        )
        tensors |= {f"{stem}.gate_up_proj": np.concatenate([gate, up], 1), f"{stem}.down_proj": down}
    model = frit.Model.load(family_models.write_folder(tmp_path, "qwen3_5_moe", tensors), "cpu")
    assert_as_recorded(model.logits(IDS[:3]).numpy(), "qwen3_5_moe", slice(3))


def test_the_layers_that_predict_further_tokens_are_left_out(tmp_path):
    source = gguf.GGUFReader(family_models.write_gguf(tmp_path / "source.gguf", "glm4_moe_lite"))
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "deepseek2")
    for key, field in source.fields.items():
        if key.startswith("deepseek2."):
            writer.add_key_value(key, field.contents() + key.endswith(".block_count"), field.types[0])
    writer.add_nextn_predict_layers(1)
    for each in source.tensors:
        writer.add_tensor(each.name, each.data)
    writer.add_tensor("blk.3.nextn.eh_proj.weight", np.zeros((64, 128), np.float32))
    finish(writer)
    assert_as_recorded(
        frit.Model.load(tmp_path / "model.gguf", "cpu").logits(IDS[:3]).numpy(), "glm4_moe_lite", slice(3)
    )


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("qwen3_5", {"linear_num_value_heads": 5}, "its 5 value heads do not fit its 2 key heads"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention = true is not supported"),
        ("gemma4", {"per_layer_config": {"0": {"head_dim": 8}}}, "per_layer_config is supported only"),
        ("gemma4_e", {"num_kv_shared_layers": 3}, "layer 1 has no earlier one of its type"),
        ("gpt_oss", {"swiglu_alpha": 1.0}, "swiglu_alpha = 1.0 is not supported"),
        ("deepseek_v3", {"n_group": 3}, "it chooses 2 of 3 groups"),
        ("lfm2", {"layer_types": ["mamba"] * 4}, 'layer_types has "mamba"'),
    ],
)
def test_what_is_not_followed_is_refused(tmp_path, name, changes, message):
    with pytest.raises(ValueError, match=message):
        frit.Model.load(family_models.write_folder(tmp_path, name, config=CONFIGS[name] | changes))
