"""Tiny random-weight models of the real classes, with their real processors, saved to a folder.

`build("qwen3-vl", folder)` gives a folder for `hf:model=FOLDER`. Tokens are single bytes.
"""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tracker import Image

IMAGE_FAMILIES = ("qwen2.5-vl", "qwen3-vl", "internvl3", "idefics3")
FAMILIES = (*IMAGE_FAMILIES, "text")
OTHER_IMAGE_FAMILIES = ("qwen2-vl", "qwen3-vl-moe", "llava")
CONTEXT = 32768


def build(family, folder, seed=0, **text_options):
    """`text_options` override the language model's configuration; `text` takes a `model_type`."""
    config, processor = config_and_processor(family, **text_options)
    auto = tf.AutoModelForCausalLM if family == "text" else tf.AutoModelForImageTextToText
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = auto.from_config(config)
    model.generation_config.eos_token_id = getattr(processor, "tokenizer", processor).eos_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return Path(folder)


def config_and_processor(family, **text_options):
    return _BUILDERS[family](text_options)


def noise_image(width=64, height=48, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return Image.from_bytes(file.getvalue())


def chat_template(image=""):
    return (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n"
        "{% if message.content is string %}{{ message.content }}"
        "{% else %}{% for part in message.content %}"
        "{% if part.type == 'image' %}" + image + "{% else %}{{ part.text }}{% endif %}"
        "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def _tokenizer(specials=(), **options):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", *specials])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", pad_token="<|endoftext|>", **options
    )


def _text_config(tokenizer, options, **family):
    return {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
        "initializer_range": 0.1,  # large enough for a wrong position or mask to show
        "vocab_size": len(tokenizer),
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        **family,
        **options,
    }


def _text(options):
    tokenizer = _tokenizer(chat_template=chat_template())
    config = _text_config(tokenizer, options, model_type="llama")
    return tf.AutoConfig.for_model(**config), tokenizer


def _qwen(options, config_class, processor_class, video, patch, sections, vision, **text):
    names = {
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
    }
    tokenizer = _tokenizer(names.values())
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": sections}
    sizes = {"hidden_size": 32, "intermediate_size": 64, "out_hidden_size": 64}
    config = config_class(
        text_config=_text_config(tokenizer, options, rope_parameters=rope, **text),
        vision_config={"depth": 2, "num_heads": 2, "initializer_range": 0.1, **sizes, **vision},
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in names.items()},
    )
    processor = processor_class(
        image_processor=tf.Qwen2VLImageProcessor(patch_size=patch),
        tokenizer=tokenizer,
        video_processor=video,
        chat_template=chat_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    return config, processor


def _qwen25(options):
    classes = tf.Qwen2_5_VLConfig, tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor()
    return _qwen(options, *classes, 14, [2, 3, 3], {"fullatt_block_indexes": [1]})


def _qwen2(options):
    classes = tf.Qwen2VLConfig, tf.Qwen2VLProcessor, tf.Qwen2VLVideoProcessor()
    return _qwen(options, *classes, 14, [2, 3, 3], {"embed_dim": 32, "hidden_size": 64})


def _qwen3_moe(options):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    return _qwen3({**experts, **options}, tf.Qwen3VLMoeConfig)


def _qwen3(options, config_class=tf.Qwen3VLConfig):
    classes = config_class, tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor()
    vision = {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 64}
    return _qwen(options, *classes, 16, [4, 2, 2], vision, head_dim=16)


_VISION = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
}


def _internvl(options):
    names = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    tokenizer = _tokenizer(names.values(), extra_special_tokens=names)
    config = tf.InternVLConfig(
        text_config=_text_config(tokenizer, options, model_type="qwen2"),
        vision_config={**_VISION, "image_size": 56, "patch_size": 14},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    processor = tf.InternVLProcessor(
        image_processor=tf.GotOcr2ImageProcessor(size={"height": 56, "width": 56}),
        tokenizer=tokenizer,
        video_processor=tf.InternVLVideoProcessor(),
        image_seq_length=4,
        chat_template=chat_template("<IMG_CONTEXT>\n"),
    )
    return config, processor


def _idefics3(options):
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = _tokenizer(
        ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *tiles]
    )
    config = tf.Idefics3Config(
        text_config=_text_config(tokenizer, options, model_type="llama"),
        vision_config={**_VISION, "image_size": 64, "patch_size": 16},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    processor = tf.Idefics3Processor(
        image_processor=tf.Idefics3ImageProcessor(
            size={"longest_edge": 128}, max_image_size={"longest_edge": 64}
        ),
        tokenizer=tokenizer,
        image_seq_len=4,
        chat_template=chat_template("<image>"),
    )
    return config, processor


def _llava(options):
    tokenizer = _tokenizer(["<image>"])
    config = tf.LlavaConfig(
        text_config=_text_config(tokenizer, options, model_type="llama"),
        vision_config={**_VISION, "image_size": 56, "patch_size": 14},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    processor = tf.LlavaProcessor(
        image_processor=tf.CLIPImageProcessor(size={"shortest_edge": 56}, crop_size=56),
        tokenizer=tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=chat_template("<image>\n"),
    )
    return config, processor


_BUILDERS = {
    "qwen2-vl": _qwen2,
    "qwen3-vl-moe": _qwen3_moe,
    "llava": _llava,
    "qwen2.5-vl": _qwen25,
    "qwen3-vl": _qwen3,
    "internvl3": _internvl,
    "idefics3": _idefics3,
    "text": _text,
}
