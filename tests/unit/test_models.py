import pytest

from compactd_service.models import model_named, price


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4-0"),
        ("claude-opus-4-5@20251101", "claude-opus-4-5"),
        ("anthropic/claude-sonnet-5.5", "claude-sonnet-5-5"),
        ("claude-3-5-haiku-latest", "claude-haiku-3-5"),
        ("claude-mythos-5-2", "claude-fable-5-2"),
        ("openai/gpt-4o-2024-08-06", "gpt-4o"),
        ("gpt-5.1-codex-max", "gpt-5.1"),
        ("o3-2025-04-16", "o3"),
    ],
)
def test_prefixes_and_dates_name_the_same_model(name, plain):
    model, same = model_named(name), model_named(plain)
    assert model.known and model.name == name
    assert (model.window, model.input_price, model.version) == (same.window, same.input_price, same.version)


@pytest.mark.parametrize(
    ("name", "known", "window", "ratio", "prefix_bound"),
    [
        ("claude-haiku-4-5", True, 200_000, 1.1, False),
        ("claude-opus-4-6", True, 1_000_000, 1.1, False),
        ("claude-opus-5", True, 1_000_000, 1.55, False),
        ("claude-fable-5-1", True, 1_000_000, 1.55, True),
        ("claude-opus-9", False, 200_000, 1.55, True),
        ("my-claude", False, 200_000, 1.55, True),
        ("gpt-5", True, 272_000, 1.0, False),
        ("gpt-5-chat-latest", False, 128_000, 1.1, False),
        ("qwen3:32b", False, 128_000, 1.1, False),
        ("", False, 128_000, 1.1, False),
    ],
)
def test_each_generation_has_its_own_facts(name, known, window, ratio, prefix_bound):
    model = model_named(name)
    assert (model.known, model.window, model.ratio, model.prefix_bound) == (
        known,
        window,
        ratio,
        prefix_bound,
    )
    assert (price(model, uncached=1) is not None) == known


def test_cloud_platforms_take_smaller_bodies():
    names = ("us.anthropic.claude-opus-5", "claude-opus-5@default", "anthropic/claude-opus-5")
    assert [model_named(name).max_bytes for name in names] == [20_000_000, 30_000_000, 32_000_000]


def test_each_kind_of_token_has_its_price():
    cost = price(model_named("claude-opus-5-5"), uncached=1_000, read=100_000, written=2_000, output=500)
    assert cost == pytest.approx(0.004 + 0.02 + 0.01 + 0.01)


def test_a_long_prompt_raises_the_price_of_the_whole_request():
    haiku = model_named("claude-haiku-5-5")
    assert price(haiku, uncached=100_000, output=1_000) == pytest.approx(0.0105)
    assert price(haiku, uncached=100_000, read=10, output=1_000) == pytest.approx(0.0525, rel=1e-3)
