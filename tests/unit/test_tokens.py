import base64
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tiktoken

from compactd_service.tokens import count, estimate, load_vocabulary

SAMPLES = {
    "code": Path(random.__file__).read_text(),
    "english": "The worker reads the queue, and writes each summary back before its deadline passes. " * 9,
    "chinese": "服务会在每次调用模型之前检查对话的长度，并把较早的内容换成摘要。" * 9,
    "japanese": "サービスはモデルを呼び出す前に会話の長さを確認し、古い内容を要約に置き換えます。" * 9,
    "korean": "서비스는 모델을 호출하기 전에 대화의 길이를 확인하고 오래된 내용을 요약으로 바꿉니다. " * 9,
    "ukrainian": "Перед кожним викликом моделі служба перевіряє довжину розмови та стискає старі частини. "
    * 9,
    "base64": base64.b64encode(random.Random(0).randbytes(3_000)).decode(),
    "hex": random.Random(0).randbytes(3_000).hex(),
}


@pytest.fixture(scope="module")
def exact():
    assert load_vocabulary(wait=60)
    return lambda text: len(tiktoken.get_encoding("o200k_base").encode(text, disallowed_special=()))


@pytest.mark.parametrize("text", ["", "a <|endoftext|> b", "half \ud83d a pair", SAMPLES["code"]], ids=len)
def test_counts_are_exact_once_the_vocabulary_has_loaded(exact, text):
    assert count(text) == exact(text)


def test_a_long_text_is_counted_from_all_over_it(exact):
    text = SAMPLES["english"] * 300 + SAMPLES["chinese"] * 300
    assert count(text) == pytest.approx(exact(text), rel=0.03)


@pytest.mark.parametrize("character", "a 0.\n語ა─")
def test_a_long_run_of_one_character_has_a_count(exact, character):
    assert 0 < count(character * 1_000_000) <= 1_000_000
    assert 0 < count(character * 200_000) <= 200_000
    assert 0 < estimate(character * 1_000_000) <= 1_000_000


@pytest.mark.parametrize("script", SAMPLES)
def test_the_estimate_is_near_the_count_in_every_script(exact, script):
    assert estimate(SAMPLES[script]) == pytest.approx(exact(SAMPLES[script]), rel=0.3)


def run(program, **environment):
    command = [sys.executable, "-c", f"from compactd_service.tokens import *\n{program}"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_without_the_vocabulary_counts_are_estimates_and_one_warning_says_so(tmp_path):
    program = """
import sys, time
assert count("some words") == estimate("some words") and "tiktoken" not in sys.modules
assert not load_vocabulary(wait=30)
time.monotonic = lambda now=time.monotonic: now() + 60
assert not load_vocabulary(wait=30)
assert count("some words") == estimate("some words")
"""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        proxies = {"HTTPS_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        assert run(program, TIKTOKEN_CACHE_DIR=str(tmp_path), **proxies).count("are estimates") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forked_during_the_load_loads_for_itself():
    program = """
import os, time, tiktoken.registry, tiktoken_ext.openai_public
load_vocabulary()
while tiktoken.registry.ENCODING_CONSTRUCTORS is None:
    time.sleep(0.001)
time.sleep(0.02)
if os.fork() == 0:
    os._exit(0 if load_vocabulary(wait=20) else 1)
assert os.wait()[1] == 0
"""
    assert "could not load" not in run(program)
