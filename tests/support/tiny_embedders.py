"""Small embedding models and rerankers with seeded weights. fixtures/record_embeddings.py records their results."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from . import tiny_models
from .byte_pairs import template_processor, tokenizer_json

QUERY = "Where is the fox?"
# Two have one length, and the last is beyond every model's limit.
TEXTS = [
    "The fox, and a hen.",
    "",
    "abc",
    "Café 123 日本",
    "xyz",
    "It is late. " * 3,
    "A fox jumps over 20 dogs. " * 24,
]
WIDTH, HIDDEN, LAYERS = 64, 96, 2
PIECES = [*string.ascii_lowercase, *string.digits, *".,:?", "the", "fox", "and"]
ENCODER = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
ENCODER |= {"vocab_size": 100, "max_position_embeddings": 72, "layer_norm_eps": 1e-5}
ENCODERS = {
    "bert": ENCODER | {"model_type": "bert", "type_vocab_size": 2},
    "xlm-roberta": ENCODER | {"model_type": "xlm-roberta", "type_vocab_size": 1, "pad_token_id": 1},
}
CLASSES = {"bert": "Bert", "xlm-roberta": "XLMRoberta"}
PROMPTS = {"prompts": {"query": "query: ", "document": ""}}
JUDGING = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
YES, NO = 124, 113


def word_pieces():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *PIECES, *(f"##{piece}" for piece in PIECES)]
    tokenizer = Tokenizer(models.WordPiece({token: number for number, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(tokens[:5])
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    tokenizer.decoder = decoders.WordPiece()
    return json.loads(tokenizer.to_str())


def unigram():
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces = ["▁", *PIECES, *(f"▁{piece}" for piece in PIECES)]
    scored = [(token, 0.0) for token in special] + [(piece, -3 - number / 64) for number, piece in enumerate(pieces)]
    tokenizer = Tokenizer(models.Unigram(scored, 3))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    tokenizer.decoder = decoders.Metaspace()
    return json.loads(tokenizer.to_str())


def encoder_weights(family, reranks):
    layer = {f"attention.self.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value")}
    layer |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
    layer |= {"intermediate.dense": (HIDDEN, WIDTH), "output.dense": (WIDTH, HIDDEN), "output.LayerNorm": (WIDTH,)}
    tables = {"word": "vocab_size", "position": "max_position_embeddings", "token_type": "type_vocab_size"}
    shapes = {f"embeddings.{table}_embeddings": (ENCODERS[family][key], WIDTH) for table, key in tables.items()}
    shapes |= {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)}
    shapes |= {f"encoder.layer.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    if reranks and family == "bert":
        shapes = {f"bert.{name}": shape for name, shape in shapes.items()} | {"classifier": (1, WIDTH)}
    elif reranks:
        shapes = {f"roberta.{name}": shape for name, shape in shapes.items() if name != "pooler.dense"}
        shapes |= {"classifier.dense": (WIDTH, WIDTH), "classifier.out_proj": (1, WIDTH)}
    random, tensors = np.random.RandomState(2), {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = random.normal(len(shape) == 1, 0.15, shape).astype(np.float32)
        if not name.endswith("_embeddings"):
            tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[0]).astype(np.float32)
    return tensors


def modules(*names):
    homes = {"LogitScore": "cross_encoder.modules"}
    return [
        {"idx": number, "name": str(number), "path": f"{number}_{name}" * (number > 0)}
        | {"type": f"sentence_transformers.{homes.get(name, 'models')}.{name}"}
        for number, name in enumerate(["Transformer", *names])
    ]


def pooling(**config):
    return {"1_Pooling/config.json": {"word_embedding_dimension": WIDTH} | config}


def chatting(task, method_output, output):
    """The files of a model whose inputs go through its chat template."""
    text = {"method": "forward", "method_output_name": method_output}
    transformer = {"transformer_task": task, "module_output_name": output}
    transformer |= {"modality_config": {"text": text, "message": text | {"format": "flat"}}}
    transformer |= {"processing_kwargs": {"chat_template": {"add_generation_prompt": True}}}
    return {"sentence_bert_config.json": transformer, "tokenizer_config.json": {"chat_template": JUDGING}}


def encoder(family, reranks=False):
    config = {"architectures": [CLASSES[family] + ("ForSequenceClassification" if reranks else "Model")]}
    return {
        "model.safetensors": encoder_weights(family, reranks),
        "config.json": ENCODERS[family] | config | ({"id2label": {"0": "LABEL_0"}} if reranks else {}),
        "tokenizer.json": word_pieces() if family == "bert" else unigram(),
        "tokenizer_config.json": {"tokenizer_class": f"{CLASSES[family]}Tokenizer", "model_max_length": 70},
    }


def qwen3(reranks=False):
    tensors, tokenizer = tiny_models.weights("qwen3"), tokenizer_json("qwen")
    if not reranks:
        tensors = {name.removeprefix("model."): values for name, values in tensors.items() if "lm_head" not in name}
        tokenizer["post_processor"] = template_processor(after=["<|endoftext|>"])
    return {
        "model.safetensors": tensors,
        "config.json": tiny_models.CONFIGS["qwen3"] | {"architectures": ["Qwen3ForCausalLM"]},
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "model_max_length": 150},
    }


def changed(files, *changes):
    """Objects are merged, and anything else is replaced."""
    for name, content in (item for change in changes for item in change.items()):
        files = files | {name: files.get(name, {}) | content if isinstance(content, dict) else content}
    return files


NORMALIZING = {"modules.json": modules("Pooling", "Normalize"), "config_sentence_transformers.json": PROMPTS}
BERT = changed(encoder("bert"), NORMALIZING, pooling(pooling_mode_mean_tokens=True))
BERT |= {"sentence_bert_config.json": {"max_seq_length": 60, "do_lower_case": False}}
QWEN3 = changed(qwen3(), NORMALIZING, pooling(pooling_mode_lasttoken=True))
QWEN3_RERANKER = changed(
    qwen3(reranks=True),
    chatting("text-generation", "logits", "causal_logits"),
    {"modules.json": modules("LogitScore"), "1_LogitScore/config.json": {"true_token_id": YES, "false_token_id": NO}},
    {"config_sentence_transformers.json": PROMPTS | {"model_type": "CrossEncoder", "default_prompt_name": "query"}},
)
UNNORMALIZED = {"modules.json": modules("Pooling")}
EVERY_POOLING = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
BY_DEFAULT = {"config_sentence_transformers.json": {"default_prompt_name": "query"}}
CUTTING_THE_START = {"tokenizer_config.json": {"truncation_side": "left"}}
LOGITS = {"config.json": {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}}

EMBEDDERS = {
    "bert": BERT,
    "xlm-roberta": changed(encoder("xlm-roberta"), NORMALIZING, pooling(pooling_mode="cls")),
    "qwen3": QWEN3,
    "every pooling": changed(BERT, UNNORMALIZED, pooling(pooling_mode=EVERY_POOLING)),
    "two older flags": changed(BERT, UNNORMALIZED, pooling(pooling_mode_max_tokens=True)),
    "a default prompt": changed(BERT, BY_DEFAULT),
    "a prompt that is not pooled": changed(BERT, BY_DEFAULT, pooling(pooling_mode=EVERY_POOLING, include_prompt=False)),
    "the start is cut": changed(BERT, CUTTING_THE_START),
    "a decoder's mean": changed(QWEN3, UNNORMALIZED, pooling(pooling_mode="mean")),
    "lower case": changed(QWEN3, {"sentence_bert_config.json": {"do_lower_case": True}}),
    "a chat template": changed(
        QWEN3, BY_DEFAULT, chatting("feature-extraction", "last_hidden_state", "token_embeddings")
    ),
}
RERANKERS = {
    "bert reranker": changed(encoder("bert", reranks=True), LOGITS),
    "xlm-roberta reranker": encoder("xlm-roberta", reranks=True),
    "qwen3 reranker": QWEN3_RERANKER,
    "a reranker that cuts the start": changed(encoder("bert", reranks=True), CUTTING_THE_START),
    "one answer in a tied matrix": changed(
        QWEN3_RERANKER | {"model.safetensors": QWEN3["model.safetensors"]},
        {"config.json": {"tie_word_embeddings": True}, "1_LogitScore/config.json": {"false_token_id": None}},
        {"config_sentence_transformers.json": {"activation_fn": "torch.nn.modules.linear.Identity"}},
    ),
}
# With the last, both texts of a pair are cut.
QUERIES = [QUERY, TEXTS[-1][:200]]
# GGUF cannot express it.
WITH_SILU = changed(BERT, {"config.json": {"hidden_act": "silu"}})

REAL_EMBEDDERS = ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"]
REAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_TEXTS = [*TEXTS[:4], "Red foxes dig their dens in woods, on farms and even in towns.", TEXTS[-1] * 4]


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            save_file(content, folder / name, metadata={"format": "pt"})
        else:
            (folder / name).write_text(json.dumps(content))
    return folder
