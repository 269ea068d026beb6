"""The C interface to models, called as another language would call it."""

import ctypes as c
import json

import numpy as np
import pytest

import frit
from support import jinja_reference, program, reference
from support.c_calls import C, call, made, struct
from support.chat_templates import WITH_TOOLS

OnText = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_char_p, c.c_size_t)
OnProgress = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_char_p, c.c_int64, c.c_int64)


def test_the_c_example_prints_what_python_does(llama_gguf, device):
    printed = program.run(llama_gguf, "Once upon", program="example_generate", FRIT_DEVICE=device.id)[0]
    ids = " ".join(map(str, frit.Tokenizer.load(llama_gguf).encode("Once upon")))
    assert printed == f"{ids}\n{frit.Model.load(llama_gguf, device).generate('Once upon', max_tokens=32)}"


def test_a_cuda_program_lends_its_memory_and_its_stream(device):
    if not device.id.startswith("cuda"):
        pytest.skip("it is for CUDA")
    printed = program.run(program="example_cuda_stream")[0]
    np.testing.assert_allclose(np.float64(printed.split()), -reference.rms_norm(np.arange(1.0, 5)), atol=1e-4)


def test_messages_and_tools_come_as_json(llama_gguf):
    messages, tools = jinja_reference.conversations()["after a result"]
    texts = [c.c_char_p(each.encode()) for each in (WITH_TOOLS, json.dumps(tools), '{"enable_thinking": false}')]
    zeros = [
        c.c_double(),
        c.c_int64(),
        c.c_double(),
        c.c_double(),
        c.c_double(),
        c.c_int64(),
        c.c_void_p(),
        c.c_size_t(),
    ]
    options = struct(c.c_int64(1), *zeros, c.c_char_p(), c.c_bool(), *texts)
    tokenizer, text, size = made("tokenizer_load", bytes(llama_gguf), None), c.c_char_p(), c.c_size_t()
    call("tokenizer_render_chat_json", tokenizer, json.dumps(messages).encode(), options, c.byref(text), None)
    assert text.value.decode().endswith("<|assistant|>()")
    assert json.dumps(tools[0]["function"], indent=1, ensure_ascii=False) in text.value.decode()

    ids, spelled = c.POINTER(c.c_int32)(), b""
    call("tokenizer_encode_chat_json", tokenizer, json.dumps(messages).encode(), options, c.byref(ids), c.byref(size))
    for token in ids[: size.value]:
        call("tokenizer_token_bytes", tokenizer, token, c.byref(piece := c.c_void_p()), c.byref(size))
        spelled += c.string_at(piece, size.value)
    assert spelled == text.value
    with pytest.raises(RuntimeError, match="the messages: the JSON is cut off"):
        call("tokenizer_render_chat_json", tokenizer, b"[{", None, c.byref(text), None)

    session = made("session_create", made("model_load", bytes(llama_gguf), None), None)
    call("session_chat_json", session, json.dumps(messages[:2]).encode(), None, OnText(lambda *_: False), None, None)
    call("session_tokens", session, c.byref(ids), c.byref(size))
    prompt = frit.Tokenizer.load(llama_gguf).encode_chat(messages[:2])
    assert ids[: len(prompt)] == prompt


def test_a_session_appends_rewinds_samples_and_generates(llama_gguf):
    model = made("model_load", bytes(llama_gguf), None)
    session = made("session_create", model, struct(c.c_int64(64)))
    C.frit_model_destroy(model)
    call("session_append", session, (c.c_int32 * 3)(5, 6, 7), c.c_size_t(3))
    call("session_rewind", session, c.c_int64(1))
    expected = frit.Model.load(llama_gguf).logits([5, 6]).numpy()[-1]
    logits, got = made("session_logits", session), np.zeros_like(expected)
    call("tensor_read", logits, c.c_void_p(got.ctypes.data), c.c_size_t(got.nbytes), None)
    np.testing.assert_allclose(got, expected, atol=1e-4)
    call("session_sample", session, None, c.byref(token := c.c_int32()))
    assert token.value == expected.argmax()
    # These options end after max_tokens, as those of an older header would.
    report = (c.c_int64 * 5)()
    call("session_generate", session, b"a", struct(c.c_int64(3)), OnText(lambda *_: True), None, report)
    assert (report[0] & 0xFFFFFFFF, report[2]) == (2, 3)
    with pytest.raises(RuntimeError, match=r"the options set something that frit .* does not have"):
        call("session_sample", session, struct((c.c_int64 * 60)(*[0] * 59, 1)), c.byref(token))
    with pytest.raises(RuntimeError, match="struct_size is 0"):
        call("session_sample", session, (c.c_int64 * 20)(), c.byref(token))
    C.frit_tensor_destroy(logits)
    C.frit_session_destroy(session)


def test_a_tokenizer_round_trips_text(llama_gguf):
    tokenizer, text = made("tokenizer_load", bytes(llama_gguf), None), "café \0 ☕".encode()
    ids, count, decoded, size = c.c_void_p(), c.c_size_t(), c.c_void_p(), c.c_size_t()
    call("tokenizer_encode", tokenizer, text, c.c_size_t(len(text)), 0, c.byref(ids), c.byref(count))
    call("tokenizer_decode", tokenizer, ids, count, c.byref(decoded), c.byref(size))
    assert c.string_at(decoded, size.value) == text
    C.frit_free(ids)
    C.frit_free(decoded)
    C.frit_tokenizer_destroy(tokenizer)


def test_loading_can_be_cancelled_and_converting_is_asked_for_by_name(folders, llama_gguf, tmp_path):
    with pytest.raises(RuntimeError, match=r"^6: "):
        made("model_load", bytes(llama_gguf), struct(c.c_char_p(), c.c_char_p(), OnProgress(lambda *_: False)))
    call("convert", bytes(folders["llama"]), bytes(tmp_path / "out.gguf"), struct(c.c_char_p(b"bf16")))
    assert frit.bfloat16 in {tensor.dtype for tensor in frit.load(tmp_path / "out.gguf").values()}


def test_the_c_engine_prints_what_python_does(llama_gguf):
    engine = frit.Engine(frit.Model.load(llama_gguf, "cpu"))
    answers = [engine.submit(each, max_tokens=16, logprobs=0).result() for each in ("a", "b c")]
    expected = [f"{each.text}\n(log-probability {sum(x.logprob for x in each.logprobs):.1f})\n" for each in answers]
    assert program.run(llama_gguf, "a", "b c", program="example_engine", FRIT_DEVICE="cpu")[0] == "".join(expected)


def test_c_scores_continuations(llama_gguf):
    model, scores = made("model_load", bytes(llama_gguf), None), (c.c_double * 2)()
    call("model_score", model, b"the", (c.c_char_p * 2)(b" fox", b" 12"), c.c_size_t(2), scores)
    C.frit_model_destroy(model)
    assert list(scores) == frit.Model.load(llama_gguf).score("the", [" fox", " 12"])
