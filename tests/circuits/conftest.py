import copy
from pathlib import Path

import pytest
import torch
import transformers as tf

from innerworks import circuits

COMMON = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
}
# The original context is short, so that the scaling matters within a test prompt.
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
CONFIGS = {
    "gpt2": lambda **o: tf.GPT2Config(n_embd=32, n_layer=3, n_head=4, n_positions=256, **o),
    "llama": lambda **o: tf.LlamaConfig(rope_parameters=dict(LLAMA_3_ROPE), **COMMON, **o),
    "qwen2": lambda **o: tf.Qwen2Config(**COMMON, **o),
    "qwen3": lambda **o: tf.Qwen3Config(head_dim=16, **COMMON, **o),
}
# Windows are shorter than the test prompts, and caps low enough to bend the scores.
GEMMA = COMMON | {"head_dim": 16, "query_pre_attn_scalar": 12, "sliding_window": 3, "pad_token_id": None}
LAYER_TYPES = ["sliding_attention", "full_attention", "sliding_attention"]
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "partial_rotary_factor": 0.5,
    "short_factor": [1.5, 2.0],
    "long_factor": [4.0, 8.0],
}
FURTHER = {
    "qwen2-window": lambda **o: tf.Qwen2Config(
        use_sliding_window=True, sliding_window=3, max_window_layers=1, **COMMON, **o
    ),
    "qwen3-window": lambda **o: tf.Qwen3Config(
        use_sliding_window=True, sliding_window=3, max_window_layers=1, head_dim=16, **COMMON, **o
    ),
    "neox": lambda **o: tf.GPTNeoXConfig(rotary_pct=0.5, **COMMON | {"num_key_value_heads": 4}, **o),
    "neox-in-turn": lambda **o: tf.GPTNeoXConfig(
        use_parallel_residual=False, **COMMON | {"num_key_value_heads": 4}, **o
    ),
    "mistral": lambda **o: tf.MistralConfig(sliding_window=3, **COMMON, **o),
    "phi3": lambda **o: tf.Phi3Config(
        sliding_window=4,
        pad_token_id=None,
        original_max_position_embeddings=64,
        rope_parameters=dict(LONGROPE),
        **COMMON,
        **o,
    ),
    "gemma2": lambda **o: tf.Gemma2Config(
        attn_logit_softcapping=2.0, final_logit_softcapping=4.0, **GEMMA, **o
    ),
    "gemma3": lambda **o: tf.Gemma3TextConfig(layer_types=LAYER_TYPES, **GEMMA, **o),
}


@pytest.fixture(scope="session")
def tokenizer():
    return tf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")


@pytest.fixture(scope="session")
def words():
    """A tokenizer of some 200 whole words, which needs no download."""
    return tf.AutoTokenizer.from_pretrained(Path(__file__).parents[1] / "release/e4ed7a3/run/language-model")


@pytest.fixture(scope="session")
def random_hf():
    """Makes a small model in which no norm weight is 1 and no bias 0."""

    def make(family, vocab_size=256, **options):
        torch.manual_seed(0)
        config = (CONFIGS | FURTHER)[family](vocab_size=vocab_size, bos_token_id=0, eos_token_id=0, **options)
        hf = tf.AutoModelForCausalLM.from_config(config)
        hf.config.architectures = [type(hf).__name__]
        with torch.no_grad():
            for name, weight in hf.named_parameters():
                is_gain = weight.dim() == 1 and name.endswith("weight")
                weight.normal_(1.0 if is_gain else 0.0, 0.25)
        return hf.eval()

    return make


@pytest.fixture(scope="session", params=CONFIGS)
def model(request, random_hf, words):
    return circuits.load_model(random_hf(request.param), words)


@pytest.fixture(scope="session", params=CONFIGS | FURTHER)
def any_model(request, random_hf, words):
    hf = random_hf(request.param)
    hf.set_attn_implementation("eager")  # the one that gives its patterns
    return circuits.load_model(hf, words)


@pytest.fixture(scope="session")
def llama(random_hf, words):
    return circuits.load_model(random_hf("llama"), words)


@pytest.fixture(scope="session")
def twin():
    """Makes a copy of a model for TransformerLens, which changes the one that it wraps."""
    return lambda model: circuits.load_model(copy.deepcopy(model.hf), model.tokenizer)


@pytest.fixture(scope="session")
def pairs():
    """Ragged, with a prefix common to all, prefixes of their own, and a difference at the last token."""
    rows = [
        ("So the keys on the cabinet", "So the key on the cabinet", " are", " is"),
        ("So the dog near the old tree", "So the dogs near the old tree", " is", " are"),
        ("So I heard that the students", "So I heard that the student", " are", " is"),
        ("So Maria said that", "So John said that", " she", " he"),
        ("So we think two and two is", "So we think two and three is", " four", " five"),
    ]
    return [circuits.Pair(*row) for row in rows]
