"""`frit run` at a terminal. What the model was asked is read back from /save."""

import json
import re
import signal
import subprocess

import pytest

import frit
from support import program, tiny_models
from support.terminal import ALT_ENTER, BACKSPACE, CTRL_C, CTRL_D, DELETE, DOWN, HOME, LEFT, UP, Terminal, pasted

ANSWER = "BCDEFGHIJKLMNOPQRSTUVWXYZ"


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    folder = tiny_models.write_reciter(tmp_path_factory.mktemp("reciter"), "\n" + ANSWER)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8000}))
    return folder


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return tiny_models.write_reciter(tmp_path_factory.mktemp("thinker"), "\n<think>Z</think>O\x1b[J\x9b")


def chat(*arguments, **environment):
    terminal = Terminal("run", *arguments, **environment)
    terminal.until("\n> ")
    return terminal


def saved(terminal, folder):
    file = folder / f"chat {len(list(folder.iterdir()))} é.json"
    terminal.enter(f"/save {file}", "saved")
    return json.loads(file.read_text())


def prompts(terminal, folder):
    return [each["content"] for each in saved(terminal, folder) if each["role"] == "user"]


def user(text):
    return {"role": "user", "content": text}


def test_a_line_can_be_edited_and_recalled(reciter, tmp_path):
    with chat(reciter, LC_ALL="C", HOME=tmp_path) as terminal:
        terminal.enter(f"xcafé 🦊x{BACKSPACE}{LEFT}{LEFT}s{HOME}{DELETE}")
        terminal.enter(f"two{ALT_ENTER}lines")
        terminal.enter(f"{UP}{UP}!")
        terminal.enter(f"draft{UP}{DOWN}{DOWN}")
        assert prompts(terminal, tmp_path) == ["cafés 🦊", "two\nlines", "cafés 🦊!", "draft"]
        terminal.type(CTRL_D)
        assert terminal.status() == 0
        assert terminal.modes() == terminal.first_modes
    assert len(list(tmp_path.iterdir())) == 1, "the history was written to the home folder"


def test_a_paste_of_several_lines_is_one_turn(reciter, tmp_path):
    with chat(reciter) as terminal:
        shown = terminal.enter("fix " + pasted("if x:\r\ty\r\n\r/bye\n\x1b[2J") + " please")
        assert "\x1b[2J" not in shown
        assert prompts(terminal, tmp_path) == ["fix if x:\n\ty\n\n/bye\n\x1b[2J please"]


@pytest.mark.parametrize("enter", [pasted, lambda text: text + UP + DOWN], ids=["bracketed", "plain"])
def test_20000_characters_reach_the_model(reciter, tmp_path, enter):
    text = " the" * 5000
    tokens = len(frit.Tokenizer.load(reciter).encode_chat([user(text)]))
    with chat(reciter, "-c", 0) as terminal:
        terminal.enter("/clear", "cleared")
        assert f"\n{tokens} prompt tokens" in terminal.enter(enter(text))
        assert prompts(terminal, tmp_path) == [text]


def test_a_line_that_the_terminal_cut_is_not_sent(reciter):
    with Terminal("run", reciter, stderr=subprocess.PIPE) as terminal:
        terminal.type("x" * 5000 + "\rshort\r" + CTRL_D)
        errors = terminal.process.communicate(timeout=60)[1].decode()
    assert "cut this line" in errors
    assert errors.count("generated") == 1


def test_ctrl_c_clears_a_half_typed_line(reciter, tmp_path):
    with chat(reciter) as terminal:
        terminal.enter(f"{CTRL_C}never mind{LEFT}{CTRL_C}{pasted('nor' + chr(13) + 'this')}{CTRL_C}hello")
        assert prompts(terminal, tmp_path) == ["hello"]


def test_ctrl_c_ends_only_the_answer(tmp_path):
    folder = tiny_models.write_folder(tmp_path / "m", "llama", eos_token_id=None, max_position_embeddings=100_000)
    with chat(folder, "--raw", "-c", 100_000) as terminal:
        terminal.type("the\r")
        terminal.until("\n")
        while not terminal.unread:
            terminal.exchange(b"")
        terminal.type(CTRL_C)
        terminal.until("; interrupted\r\n> ")
        assert prompts(terminal, tmp_path) == ["the"]
        terminal.type("/bye\r")
        assert terminal.status() == 0


def test_a_signal_leaves_the_terminal_as_it_was(reciter):
    with chat(reciter) as terminal:
        terminal.process.terminate()
        assert terminal.status() == -signal.SIGTERM
        assert terminal.modes() == terminal.first_modes
        terminal.until("\x1b[?2004l")


@pytest.mark.parametrize("spare", [-5, 10], ids=["by the prompt", "by the answer"])
def test_a_full_context_drops_the_oldest_turns(reciter, tmp_path, spare):
    system, answer = {"role": "system", "content": "Obey."}, {"role": "assistant", "content": ANSWER}
    whole = [system, user("one"), answer, user("two"), answer, user("three"), answer]
    context = len(frit.Tokenizer.load(reciter).encode_chat(whole[:-1])) + spare
    with chat(reciter, "-c", context, "--system", "Obey.") as terminal:
        assert "dropped" not in terminal.enter("one") + terminal.enter("two")
        assert "but the context holds" in terminal.enter("x" * context, "holds")
        shown = terminal.enter("three")
        assert re.search(rf"\n{ANSWER}\r\nthe context of {context} tokens was full, so the oldest .* dropped", shown)
        assert saved(terminal, tmp_path) == whole


@pytest.mark.parametrize(("flags", "line"), [([], "/bye"), (["--raw"], "then B")])
def test_piped_lines_are_only_turns_and_outlast_the_context(reciter, flags, line):
    output, errors = program.run("run", reciter, "-c", 100, *flags, stdin=f"{line}\n".encode() * 8)
    assert output == (ANSWER[len(flags) :] + "\n") * 8
    assert "dropped" in errors


def test_commands_change_the_conversation(reciter, tmp_path):
    with chat(reciter) as terminal:
        assert all(name in terminal.enter("/help", "Ctrl-C") for name in ("/clear", "/system", "/save", "/bye"))
        terminal.enter("forgotten")
        terminal.enter("/system Be kind. ", "is set")
        terminal.enter("/clear", "cleared")
        terminal.enter("/claer", "not a command")
        terminal.enter("/usr/bin is full")
        messages = saved(terminal, tmp_path)
    assert messages[:2] == [{"role": "system", "content": "Be kind."}, user("/usr/bin is full")]
    assert messages[2:] == [{"role": "assistant", "content": ANSWER}]


def test_save_asks_before_it_replaces_a_file(reciter, tmp_path):
    (file := tmp_path / "my chat.json").write_text("precious")
    with chat(reciter, HOME=tmp_path) as terminal:
        terminal.enter("hello")
        terminal.enter("/save ~/absent/chat.json", "No such file")
        terminal.enter("/save '~/my chat.json'\r", "nothing was saved")
        assert file.read_text() == "precious"
        terminal.enter("/save ~/my chat.json\ry", "saved 2 messages")
    assert json.loads(file.read_text())[0] == user("hello")


@pytest.mark.parametrize("opening", ["", "<think>"], ids=["by the model", "by the template"])
def test_reasoning_is_dimmed_and_saved_apart(thinker, tmp_path, opening):
    (template := tmp_path / "chat.jinja").write_text(tiny_models.CHATML + opening)
    with chat(thinker, "--chat-template", template) as terminal:
        shown = terminal.enter("hello")
        assert "".join(re.findall("\x1b\\[2m(.*?)\x1b\\[0m", shown)) == "<think>Z</think>".removeprefix(opening)
        assert "\x1b[0mO\\x1b[J\\u009b\r\n" in shown
        answer = saved(terminal, tmp_path)[1]
    assert answer == {"role": "assistant", "content": "O\x1b[J\x9b", "reasoning_content": "Z"}


def test_reasoning_is_plain_in_a_pipe_and_with_no_color(thinker):
    assert program.run("run", thinker, "hello")[0] == "<think>Z</think>O\x1b[J\x9b\n"
    with Terminal("run", thinker, "hello", NO_COLOR=1) as terminal:
        assert "\n<think>Z</think>O\\x1b" in terminal.until("generated")


def test_llama_cpps_spellings_are_taken(reciter):
    flags = ["-m", reciter, "-c", 90, "--temp", 0, "-n", -1, "-t", 1, "-s", 1, "--repeat-penalty", 1]
    assert program.run("run", *flags, "hello")[0] == ANSWER + "\n"
    assert "holds 5" in program.run("run", reciter, "hello", "--ctx-size", 5, status=1)[1]
    assert "--prompt" in program.run("run", reciter, "hello", "--file", "-", status=2)[1]


def test_the_cache_dtype_can_be_chosen(reciter):
    assert program.run("run", reciter, "hello", "--cache-dtype", "BF16")[0] == ANSWER + "\n"
    assert "f16,bf16,f32" in program.run("run", reciter, "hello", "--cache-dtype", "q8_0", status=2)[1]
