import pytest

from torchkeeper.observe.logs.redaction import redactor

pytestmark = pytest.mark.wine


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C:\\Users\\Ann Lee\\ai and c:/users/ann lee/ai", "~\\ai and ~/ai"),
        ("/home/bob/x:/mnt/c/Users/Bob Ray/y", "/home/USER/x:/mnt/c/Users/USER/y"),
        ("/data/ann/ann_env cannot load", "/data/USER/USER_env cannot load"),
        ("https://bob:p@ss@example.org/simple", "https://REDACTED@example.org/simple"),
        ("https://example.org/a.whl?sig=abc failed", "https://example.org/a.whl?REDACTED failed"),
        ("with hf_" + "a" * 30, "with REDACTED"),
        ("MY_API_KEY=abc --gradio-auth bob:pw --fast", "MY_API_KEY=REDACTED --gradio-auth REDACTED --fast"),
        ("KeyError: 'weight' in torch 2.1.2+cu121", "KeyError: 'weight' in torch 2.1.2+cu121"),
    ],
)
def test_redaction(text, expected):
    assert redactor("C:\\Users\\Ann Lee", ["ann", "Ann Lee"])(text) == expected


def test_an_account_named_after_a_product_does_not_blank_the_facts():
    assert redactor("/home/nvidia", ["nvidia"])("/home/nvidia/env has nvidia-cudnn") == "~/env has nvidia-cudnn"
