"""Which models the sharing engine reads exactly."""

from typing import Any

from tracker_plugins.readers.inputs import ChatEncoder

# Architectures whose tokens meet only in plain causal attention. A model can mix them in ways
# that no configuration shows, so each name here is tested against `generate`.
SHARED_TEXT_MODELS = (
    "cohere",
    "gemma",
    "glm4",
    "granite",
    "llama",
    "mistral",
    "mixtral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen2_moe",
    "qwen3",
    "qwen3_moe",
    "smollm3",
)
SHARED_IMAGE_MODELS = (
    "idefics3",
    "internvl",
    "llava",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_vl",
    "qwen3_vl_moe",
)


def why_not_shared(model: Any, encoder: ChatEncoder) -> str | None:
    kind, text = model.config.model_type, model.config.get_text_config()
    if kind not in SHARED_TEXT_MODELS + SHARED_IMAGE_MODELS:
        return f"sharing is not verified for {kind} models"
    if text.model_type not in (*SHARED_TEXT_MODELS, f"{kind}_text"):
        return f"sharing is not verified for {text.model_type} models"
    window = getattr(text, "use_sliding_window", True) and getattr(text, "sliding_window", None)
    if window and window < encoder.context:
        return "the model attends through a sliding window"
    if set(getattr(text, "layer_types", None) or ()) - {"full_attention"}:
        return "not all of the model's layers have full attention"
    if getattr(text, "use_bidirectional_attention", False) or not getattr(text, "is_causal", True):
        return "the model's attention is not causal"
    if text.rope_parameters.get("rope_type") == "longrope":
        return "the model's position encoding depends on the prompt's length"
    if not hasattr(encoder.tokenizer, "backend_tokenizer"):
        return "the model's tokenizer gives no offsets"
    return None
