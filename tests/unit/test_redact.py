import pytest

from compactd_service.engine.redact import redact

# Assembled here, so that no scanner takes this file for a leak.
RANDOM = "q7Zx3Kp9Lm2Vb8Nc4Rt6Wy1Hd5Gf0Js7Ae3Uo9Ii"
KEY = "PRIVATE" + " KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("use @ now", f"sk-ant-api03-{RANDOM}"),
        ("語 İ @", f"ghp_{RANDOM}"),
        ('"first line\\n@"', f"sk-proj-{RANDOM}"),
        ("id @,", "AKIA" + RANDOM[:16].upper()),
        ("jwt=@", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ("-H 'Authorization: Bearer @'", RANDOM),
        ("Authorization: Basic @", "dXNlcjpodW50ZXIy"),
        ("DB_PASSWORD=@\r\nPORT=5432", "hunter"),
        ("DB_PASSWORD=@\n", "a;b&c,(d9"),
        ("export AWS_SECRET_ACCESS_KEY=@", f"{RANDOM}/+"),
        ("İİ STRIPE_KEY='@'", RANDOM),
        ("aws_secret_access_key = @", RANDOM),
        ('{"apiKey": "@"}', RANDOM),
        ('{\\"password\\": \\"@\\"}', "hunter"),
        ("  password: @\n", "hunter2"),
        ("https://example.com/?access_token=@&page=2", RANDOM),
        (f"-----BEGIN RSA {KEY}@-----END RSA {KEY}\nafter", f"\n{RANDOM * 2}\n  3\t{RANDOM * 2}\nAb==\n"),
        (f"-----BEGIN {KEY}@\n[cut]", f"\\n{RANDOM * 2}"),
    ],
)
def test_a_secret_goes_and_its_surroundings_stay(template, secret):
    redacted = redact(template.replace("@", secret))
    assert redacted == template.replace("@", "[redacted]") == redact(redacted)


def test_a_url_loses_only_its_password():
    assert redact("postgres://app:s3@cret@db:5432/x") == "postgres://app:[redacted]@db:5432/x"
    assert redact("redis://:hunter@cache") == "redis://:[redacted]@cache"


@pytest.mark.parametrize(
    "code",
    [
        "token = lexer.next_token()",
        "def login(password: str, api_key: str | None = None):",
        "connect(password=password, token=self.oauth2_token)",
        'API_KEY = os.environ["API_KEY"]',
        "GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }} DB_PASSWORD=$PASSWORD API_KEY=<your key>",
        "MAX_TOKEN=4096 max_tokens: 128000",
        'cache_key = "user-profile-2024-v2"',
        "if token == expected_value_12345: pass",
        "task-runner-with-a-very-long-name sk-learn-is-a-library-for-python",
        "http://localhost:8080/users/@me git@github.com:a/b.git",
        "commit 3fa2b1c4d5e63fa2b1c4d5e63fa2b1c4d5e6abcd",
        "the bearer authentication-scheme",
        f'if line == "-----BEGIN {KEY}": start()',
    ],
)
def test_ordinary_code_is_untouched(code):
    assert redact(code) == code


@pytest.mark.parametrize("unit", ["a", " ", "sk-", "eyJ", "://a:", "token=", "key", "bearer ", KEY])
def test_long_repetitions_do_not_hide_the_secret_after_them(unit):
    assert RANDOM not in redact(unit * (200_000 // len(unit)) + f"\nghp_{RANDOM}")
