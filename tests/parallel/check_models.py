import pytest

import frit
from support import family_models, fp8_models, real_models, tiny_embedders, tiny_models
from support.cached_models import SMOLLM
from support.sessions import stepwise_logits
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS

TENSORS, EXPERTS = ("tensor_parallel",), ("expert_parallel",)
# Three ranks are more than most of these have key heads, and do not divide the heads of the others.
SPLITS = [(name, TENSORS) for name in ("llama", "llama2", "gpt2", "qwen2", "qwen3", "mixtral")]
SPLITS += [("mixtral", EXPERTS), ("qwen3_moe", EXPERTS), ("qwen3_moe", TENSORS + EXPERTS)]


@pytest.fixture
def _few_on_software_vulkan(ranks, architecture, ways):
    if "software" in ranks.device.features and (architecture, ways) not in [("gpt2", TENSORS), ("mixtral", EXPERTS)]:
        pytest.skip("one model for each way of splitting is enough for software Vulkan")


def load(ranks, source, ways):
    return frit.Model.load(source, ranks.device, **dict.fromkeys(ways, ranks.group))


@pytest.mark.usefixtures("_few_on_software_vulkan")
@pytest.mark.parametrize(("architecture", "ways"), SPLITS)
def test_a_split_folder_gives_the_logits_of_transformers(ranks, folders, recorded, architecture, ways):
    model = load(ranks, folders[architecture], ways)
    assert relative_error(model.logits(IDS).numpy()[KEPT_ROWS], recorded[architecture]) < 1e-4
    assert relative_error(stepwise_logits(model, IDS[:3], 1), recorded[architecture][:3]) < 1e-4
    assert relative_error(stepwise_logits(model, IDS, 529)[-1], recorded[architecture][-1]) < 1e-4


@pytest.mark.usefixtures("_few_on_software_vulkan")
@pytest.mark.parametrize("quant", ["q8_0", "q4_k_m"])
@pytest.mark.parametrize(
    ("architecture", "ways"), [("llama", TENSORS), ("gpt2", TENSORS), ("mixtral", TENSORS), ("mixtral", EXPERTS)]
)
def test_blocks_are_split_where_they_end(ranks, folders, tmp_path, architecture, ways, quant):
    if "software" in ranks.device.features and (architecture, quant) != ("gpt2", "q8_0"):
        pytest.skip("one format is enough for software Vulkan")
    frit.convert(folders[architecture], tmp_path / "model.gguf", quant=quant)
    whole, part = (load(ranks, tmp_path / "model.gguf", each) for each in ((), ways))
    assert (part.parameters, part.vocabulary) == (whole.parameters, tiny_models.VOCABULARY)
    assert ranks.size == 1 or part.weight_bytes < 0.9 * whole.weight_bytes
    # Activations are rounded to 8 bits, so sums that differ in their last bits drift apart.
    errors = sorted(map(relative_error, stepwise_logits(part, IDS[:24], 20), stepwise_logits(whole, IDS[:24], 20)))
    assert errors[len(errors) // 2] < 2e-2


@pytest.mark.usefixtures("_few_on_software_vulkan")
@pytest.mark.parametrize(("architecture", "ways"), [("llama", TENSORS), ("qwen3_moe", TENSORS), ("qwen3_moe", EXPERTS)])
def test_a_split_fp8_checkpoint_gives_the_logits_of_transformers(ranks, recorded_float8, tmp_path, architecture, ways):
    model = load(ranks, fp8_models.write_folder(tmp_path, architecture, "fp8"), ways)
    assert relative_error(stepwise_logits(model, fp8_models.IDS, 19), recorded_float8[f"{architecture} block"]) < 4e-3


def test_a_split_decoder_embeds_and_reranks_but_an_encoder_is_not_split(ranks, recorded_embeddings, tmp_path):
    if "software" in ranks.device.features:
        pytest.skip("one small case of embedding is enough for software Vulkan")

    def split(name):
        files = (tiny_embedders.EMBEDDERS | tiny_embedders.RERANKERS)[name]
        return load(ranks, tiny_embedders.write_folder(tmp_path / name, files), TENSORS)

    vectors = split("qwen3").embed(tiny_embedders.TEXTS, truncate=True)
    assert relative_error(vectors.numpy(), recorded_embeddings["qwen3"]) < 1e-4
    scores = split("qwen3 reranker").rerank(tiny_embedders.QUERY, tiny_embedders.TEXTS, truncate=True)
    assert relative_error(scores.numpy(), recorded_embeddings["qwen3 reranker"][0]) < 1e-4
    if ranks.size > 1:
        with pytest.raises(ValueError, match="an encoder cannot be split over ranks"):
            split("bert")


@pytest.mark.usefixtures("_few_on_software_vulkan")
@pytest.mark.parametrize(
    ("architecture", "ways"),
    [(name, TENSORS) for name in family_models.DENSE]
    + [(name, EXPERTS) for name in ("gemma4_moe", "gpt_oss", "deepseek_v3")],
)
def test_the_other_families_split_too(ranks, family_folders, architecture, ways):
    logits = stepwise_logits(load(ranks, family_folders[architecture], ways), IDS[:257], 256)
    assert relative_error(logits, family_models.recorded()[architecture][4:6]) < 1e-4


@pytest.mark.network
def test_the_demo_model_gives_the_greedy_tokens_of_one_process(ranks, recorded):
    model = frit.Model.load(SMOLLM, ranks.device, dtype=frit.float32, tensor_parallel=ranks.group)
    session = frit.Session(model)
    list(session.generate(real_models.PROMPTS[SMOLLM], max_tokens=real_models.GREEDY_TOKENS))
    assert session.tokens == recorded[f"{SMOLLM} ids"].tolist()


@pytest.mark.parametrize(("architecture", "ways"), [("llama", TENSORS), ("mixtral", EXPERTS)])
def test_an_engine_on_ranks_gives_the_tokens_of_one_process(ranks, folders, architecture, ways):
    if "software" in ranks.device.features:
        pytest.skip("software Vulkan is too slow for a load")

    def tokens(model):
        engine = frit.Engine(model, draft="lookup", step_tokens=64)
        requests = [
            engine.submit(IDS[:length], max_tokens=12, n=2, seed=1, temperature=length % 2) for length in (150, 3, 41)
        ]
        return [each.result().tokens for request in requests for each in request.choices]

    assert tokens(load(ranks, folders[architecture], ways)) == tokens(load(ranks, folders[architecture], ()))
