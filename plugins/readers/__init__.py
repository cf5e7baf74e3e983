"""Built-in readers."""

from tracker import Register, hookimpl
from tracker_plugins.readers.hf import HFReader, InternVL3, Qwen3VL, Qwen25VL, SmolVLM
from tracker_plugins.readers.openai_server import OpenAIReader


@hookimpl
def register_readers(register: Register) -> None:
    register("hf", HFReader)
    register("smolvlm", SmolVLM)
    register("qwen2.5-vl", Qwen25VL)
    register("qwen3-vl", Qwen3VL)
    register("internvl3", InternVL3)
    register("openai", OpenAIReader)
