"""Embedding models and rerankers, against what sentence-transformers gave."""

import ctypes as c
import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

import frit
from support import embedder_export, program
from support import tiny_embedders as tiny
from support.c_calls import C, call, made, struct
from support.cached_models import cached_folder
from support.tensors import relative_error
from support.tiny_embedders import BERT, EMBEDDERS, QUERIES, QUERY, RERANKERS, TEXTS, changed, modules, pooling

SHORT = TEXTS[:-1]
FILES = EMBEDDERS | RERANKERS


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("modèles de test")
    return lambda name: root / name if (root / name).exists() else tiny.write_folder(root / name, FILES[name])


@pytest.fixture
def load(device, folder_of):
    if "software" in device.features:
        pytest.skip("one small case is enough for software Vulkan")
    return lambda source, **options: frit.Model.load(
        folder_of(source) if source in FILES else source, device, **options
    )


def results(model, texts=TEXTS):
    if model.can_rerank:
        return np.stack([model.rerank(query, texts, truncate=True).numpy() for query in QUERIES])
    return model.embed(texts, truncate=True).numpy()


def assert_near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


def test_one_text_gives_one_vector(device, folder_of, recorded_embeddings):
    vector = frit.Model.load(folder_of("bert"), device).embed(TEXTS[0])
    assert vector.device == device
    assert_near(vector.numpy(), recorded_embeddings["bert"][0])


@pytest.mark.parametrize("name", FILES)
def test_a_folder_and_its_gguf_give_the_results_of_transformers(load, folder_of, recorded_embeddings, tmp_path, name):
    frit.convert(folder_of(name), tmp_path / "model.gguf", quant="f32")
    for model in map(load, (name, tmp_path / "model.gguf")):
        assert (model.can_embed, model.can_rerank) == (name in EMBEDDERS, name in RERANKERS)
        assert_near(results(model), recorded_embeddings[name])
        if model.can_rerank:
            scores = model.rerank(QUERY, TEXTS, prompt="the hen: ", truncate=True)
            assert_near(scores.numpy(), recorded_embeddings[f"{name} with a prompt"])


def test_another_activation_is_followed_but_not_converted(load, recorded_embeddings, tmp_path):
    assert_near(results(load(tiny.write_folder(tmp_path, tiny.WITH_SILU))), recorded_embeddings["silu"])
    with pytest.raises(ValueError, match="GGUF cannot express hidden_act"):
        frit.convert(tmp_path, tmp_path / "model.gguf")


@pytest.mark.parametrize("quant", ["f16", "bf16", "q8_0"])
@pytest.mark.parametrize("name", ["bert", "qwen3", "xlm-roberta reranker", "one answer in a tied matrix"])
def test_narrow_weights_stay_close(load, folder_of, recorded_embeddings, tmp_path, name, quant):
    frit.convert(folder_of(name), tmp_path / "model.gguf", quant=quant)
    assert relative_error(results(load(tmp_path / "model.gguf")), recorded_embeddings[name]) < 5e-2


@pytest.mark.parametrize(
    ("name", "kind", "squeezes"),
    [
        ("bert", "MEAN", False),
        ("xlm-roberta", "CLS", False),
        ("qwen3", "LAST", False),
        ("xlm-roberta reranker", None, True),
        ("qwen3 reranker", "RANK", False),
    ],
)
def test_gguf_as_llama_cpp_writes_it(load, folder_of, recorded_embeddings, tmp_path, name, kind, squeezes):
    theirs, ours = embedder_export.export(FILES[name], tmp_path / "a.gguf", kind, squeezes), tmp_path / "b.gguf"
    # Such a file does not know the model's limit, so the last text is left out.
    model, expected = load(theirs), recorded_embeddings[name]
    if model.can_embed:
        assert_near(model.embed(SHORT).numpy(), expected[:-1])
    else:
        assert_near(model.rerank(QUERY, SHORT, sigmoid=True).numpy(), expected[0, :-1])

    frit.convert(folder_of(name), ours, quant="f32")
    written, wanted = gguf.GGUFReader(ours), gguf.GGUFReader(theirs)
    tensors = {tensor.name: tensor.data.ravel() for tensor in written.tensors}
    for tensor in wanted.tensors:
        np.testing.assert_array_equal(tensors[tensor.name], tensor.data.ravel())
    endings = ("pooling_type", "causal", "context_length", "token_type_count", "template.rerank")
    for key in (key for key in wanted.fields if key.endswith(endings)):
        assert written.fields[key].contents() == wanted.fields[key].contents(), key


def test_what_llama_cpp_left_out_of_a_reranker_is_named(tmp_path):
    model = frit.Model.load(embedder_export.export(FILES["bert reranker"], tmp_path / "bert.gguf"), "cpu")
    with pytest.raises(ValueError, match="lacks BERT's pooler"):
        model.rerank(QUERY, SHORT)
    model = frit.Model.load(embedder_export.export(FILES["qwen3 reranker"], tmp_path / "qwen.gguf", "RANK"), "cpu")
    with pytest.raises(ValueError, match="fixed instruction"):
        model.rerank(QUERY, SHORT, prompt="Find foxes")
    with pytest.raises(ValueError, match="has no output matrix: use it to rerank"):
        model.generate("The")


@pytest.mark.parametrize("name", ["bert", "qwen3"])
def test_many_texts_on_several_threads_keep_their_order(load, recorded_embeddings, name):
    model, heard = load(name), []
    picks = np.random.RandomState(0).randint(len(SHORT), size=(3, 200))

    def embed(row):
        return model.embed([SHORT[i] for i in row], progress=lambda *report: heard.append(report)).numpy()

    with ThreadPoolExecutor(3) as threads:
        assert_near(np.stack(list(threads.map(embed, picks))), recorded_embeddings[name][picks])
    assert heard.count(("embedding", 200, 200)) == 3
    assert model.embed([]).shape == (0, recorded_embeddings[name].shape[1])


def test_options_override_the_files(load, recorded_embeddings):
    model = load("bert")
    by_pooling = np.split(recorded_embeddings["every pooling"][:-1], len(tiny.EVERY_POOLING), axis=1)
    for name, expected in zip(tiny.EVERY_POOLING, by_pooling):
        assert_near(model.embed(SHORT, pooling=name, normalize=False).numpy(), expected)
    for prompt in ({"prompt_name": "query"}, {"prompt": "query: "}):
        assert_near(model.embed(SHORT, **prompt).numpy(), recorded_embeddings["a default prompt"][:-1])
    assert_near(load("a default prompt").embed(SHORT, prompt="").numpy(), recorded_embeddings["bert"][:-1])
    first = recorded_embeddings["bert"][:-1, :10]
    assert_near(model.embed(SHORT, dimensions=10).numpy(), first / np.linalg.norm(first, axis=1, keepdims=True))
    reranker, logits = load("bert reranker"), recorded_embeddings["bert reranker"][0, :-1]
    assert_near(reranker.rerank(QUERY, SHORT, sigmoid=True).numpy(), 1 / (1 + np.exp(-logits)))
    assert reranker.rerank(QUERY, []).shape == (0,)


def test_tokens_are_read_as_they_are(load, recorded_embeddings):
    ids = [each.ids for each in Tokenizer.from_str(json.dumps(BERT["tokenizer.json"])).encode_batch(TEXTS)]
    assert_near(load("a default prompt").embed(ids, truncate=True).numpy(), recorded_embeddings["bert"])


@pytest.mark.parametrize(("name", "text"), [("bert", "a [SEP] b"), ("qwen3", "a<|im_end|>b")])
def test_control_tokens_in_a_text_stay_text(load, name, text):
    tokenizer, model = Tokenizer.from_str(json.dumps(FILES[name]["tokenizer.json"])), load(name)
    parsed = tokenizer.encode(text).ids
    tokenizer.encode_special_tokens = True
    given, as_text, as_control = model.embed([text, tokenizer.encode(text).ids, parsed]).numpy()
    assert_near(given, as_text)
    assert_near(model.embed("", prompt=text).numpy(), as_text)
    assert relative_error(given, as_control) > 0.01


def test_keys_that_overflow_f16_are_read_again(load, recorded_embeddings, tmp_path):
    tensors = dict(tiny.QWEN3["model.safetensors"])
    tensors["layers.0.self_attn.v_proj.weight"] = tensors["layers.0.self_attn.v_proj.weight"] * 2**16
    tensors["layers.0.self_attn.o_proj.weight"] = tensors["layers.0.self_attn.o_proj.weight"] * 2**-16
    model = load(tiny.write_folder(tmp_path, tiny.QWEN3 | {"model.safetensors": tensors}), dtype=frit.bfloat16)
    assert relative_error(results(model), recorded_embeddings["qwen3"]) < 5e-2


def test_older_names_of_layer_norms_and_files_from_windows(recorded_embeddings, tmp_path):
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in BERT["model.safetensors"].items()
    }
    for path in tiny.write_folder(tmp_path, BERT | {"model.safetensors": tensors}).rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert_near(results(frit.Model.load(tmp_path, "cpu")), recorded_embeddings["bert"])


@pytest.mark.parametrize(
    ("name", "use", "message"),
    [
        ("bert", lambda m: m.embed(TEXTS), r"text at index 6: it has \d+ tokens, but the model takes at most 60"),
        ("bert reranker", lambda m: m.rerank(QUERY, TEXTS), "document at index 6: .* at most 70: .* truncate"),
        ("qwen3 reranker", lambda m: m.rerank(QUERY, TEXTS), "document at index 6: .* at most 150"),
        ("bert", lambda m: m.embed([[2, 100]]), "token 100 is out of range"),
        ("bert", lambda m: m.embed(["a", []]), "text at index 1: it has no tokens"),
        ("bert", lambda m: m.embed([[2, 3]], prompt="a"), "cannot take a prompt"),
        ("bert", lambda m: m.embed("a", prompt_name="passage"), "no prompt named 'passage', only 'document' 'query'"),
        ("bert", lambda m: m.embed("a", prompt_name="query", prompt="a"), "not both"),
        ("bert", lambda m: m.embed("a", pooling="median"), "unknown pooling 'median'"),
        ("bert", lambda m: m.embed("a", dimensions=65), "dimensions is 65, expected 1 to the model's 64"),
        ("bert", lambda m: m.rerank("a", ["b"]), "not a reranker"),
        ("bert reranker", lambda m: m.embed("a"), "the model is a reranker"),
        ("bert", lambda m: m.generate("a"), "cannot generate .* is an encoder: use it to embed"),
        ("bert", lambda m: m.generate([{"role": "user", "content": "a"}]), "is an encoder"),
        ("bert", lambda m: m.logits([2]), "is an encoder"),
        ("bert", lambda m: m.score("a", ["b"]), "is an encoder"),
        ("bert", frit.Session, "is an encoder"),
        ("bert", frit.Engine, "is an encoder"),
        ("bert reranker", lambda m: frit.Batch(m, 2), "is an encoder: use it to rerank"),
        ("qwen3", lambda m: m.generate("a"), "has no output matrix"),
    ],
)
def test_a_wrong_use_is_explained(folder_of, name, use, message):
    with pytest.raises(ValueError, match=message):
        use(frit.Model.load(folder_of(name), "cpu"))


def test_a_language_model_embeds_only_with_a_pooling(folders, recorded_embeddings):
    model = frit.Model.load(folders["qwen3"], "cpu")
    assert (model.can_generate, model.can_embed, model.can_rerank) == (True, False, False)
    with pytest.raises(ValueError, match="files say nothing of pooling"):
        model.embed("a")
    ids = [*model.tokenizer.encode(TEXTS[0]), 0]
    assert_near(model.embed([ids], pooling="mean").numpy()[0], recorded_embeddings["a decoder's mean"][0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config.json": {"position_embedding_type": "relative_key"}}, "position_embedding_type"),
        ({"config.json": {"is_decoder": True}}, "is_decoder"),
        ({"config.json": {"hidden_act": "mish"}}, "hidden_act"),
        ({"config.json": {"architectures": ["BertForSequenceClassification"]}}, "a classifier with 2 labels"),
        ({"modules.json": modules("Pooling", "Dense")}, "its Dense module: it is not supported"),
        ({"modules.json": modules("Normalize")}, "its Normalize module"),
        ({"modules.json": [{"type": "custom_st.Transformer", "path": ""}]}, "custom_st.Transformer"),
        ({"modules.json": [modules("Pooling")[1] | {"path": "../x"}]}, "not within the model's folder"),
        ({"modules.json": "Pooling"}, "modules.json: it is not a list"),
        (pooling(pooling_mode="median"), "unknown pooling 'median'"),
        (pooling(pooling_mode_attention=True), "pooling_mode_attention = true"),
        ({"sentence_bert_config.json": {"query_length": 32}}, "query_length = 32"),
        ({"sentence_bert_config.json": {"max_seq_length": 0}}, "max_seq_length is 0"),
        ({"config_sentence_transformers.json": {"truncate_dim": 16}}, "truncate_dim"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "a"}}, "default_prompt_name is 'a'"),
        ({"config_sentence_transformers.json": {"activation_fn": "torch.nn.Tanh"}}, "activation_fn Tanh"),
    ],
)
def test_a_setting_that_is_not_followed_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        frit.Model.load(tiny.write_folder(tmp_path, changed(BERT, change)), "cpu")


def test_weights_that_hold_nan_are_an_error(tmp_path):
    broken = {"model.safetensors": {"embeddings.LayerNorm.bias": np.full(tiny.WIDTH, np.nan, np.float32)}}
    with pytest.raises(ValueError, match="not finite"):
        frit.Model.load(tiny.write_folder(tmp_path, changed(BERT, broken)), "cpu").embed("a")


def test_the_command_line(folder_of, recorded_embeddings, tmp_path):
    def rows(*arguments, **how):
        return np.float32([json.loads(line) for line in program.run(*arguments, **how)[0].splitlines()])

    lines, saved, qwen3 = tmp_path / "mes idées.txt", tmp_path / "vectors.npy", folder_of("qwen3")
    lines.write_text("\n".join(TEXTS) + "\n", "utf-8-sig", newline="\r\n")
    assert_near(rows("embed", qwen3, "-f", lines, "--truncate"), recorded_embeddings["qwen3"])
    assert "ask to truncate" in program.run("embed", qwen3, "-f", lines, status=1)[1]
    program.run("embed", qwen3, *SHORT[2:], "--pooling", "mean", "--no-normalize", "-o", saved)
    assert_near(np.load(saved), recorded_embeddings["a decoder's mean"][2:-1])
    assert "--force" in program.run("embed", qwen3, "a", "-o", saved, status=1)[1]
    scores = rows("rerank", folder_of("xlm-roberta reranker"), QUERY, stdin="\r".join(SHORT).encode())
    assert_near(scores, recorded_embeddings["xlm-roberta reranker"][0, :-1])
    assert "is an encoder" in program.run("run", folder_of("bert"), "Hello", status=1)[1]


def test_the_c_interface(folder_of, recorded_embeddings):
    texts, count = (c.c_char_p * len(SHORT))(*(text.encode() for text in SHORT)), c.c_size_t(len(SHORT))
    result, tokens, tasks = c.c_void_p(), c.c_int64(), (c.c_int64 * 2)()
    embedder, reranker = (made("model_load", bytes(folder_of(name)), None) for name in ("bert", "bert reranker"))

    def assert_result(expected):
        values = np.empty_like(expected)
        call("tensor_read", result, values.ctypes.data_as(c.c_void_p), c.c_size_t(values.nbytes), None)
        C.frit_tensor_destroy(result)
        assert_near(values, expected)

    call("model_describe_tasks", reranker, tasks)
    assert (bytes(tasks)[:3], tasks[1]) == (b"\0\0\1", 70)
    options = struct(c.c_char_p(b"query"))
    call("model_embed", embedder, texts, count, options, c.byref(result), None)
    assert_result(recorded_embeddings["a default prompt"][:-1])
    call("model_rerank", reranker, QUERY.encode(), texts, count, None, c.byref(result), c.byref(tokens))
    assert_result(recorded_embeddings["bert reranker"][0, :-1])
    tokenizer = Tokenizer.from_str(json.dumps(BERT["tokenizer.json"]))
    assert tokens.value == sum(len(tokenizer.encode(QUERY, text)) for text in SHORT)
    with pytest.raises(RuntimeError, match=r"text at index 0: .*UTF-8"):
        call("model_embed", embedder, (c.c_char_p * 1)(b"\xff"), c.c_size_t(1), None, c.byref(result), None)
    for model in (embedder, reranker):
        C.frit_model_destroy(model)


@pytest.mark.network
@pytest.mark.parametrize("name", [*tiny.REAL_EMBEDDERS, tiny.REAL_RERANKER])
def test_published_models_give_the_results_of_transformers(load, recorded_embeddings, name):
    cached_folder(name)
    model, texts = load(name), tiny.REAL_TEXTS
    given = model.rerank(QUERY, texts, truncate=True) if model.can_rerank else model.embed(texts, truncate=True)
    print(f"{name}: largest error {abs(given.numpy() - recorded_embeddings[name]).max():.1e}")
    assert_near(given.numpy(), recorded_embeddings[name])
