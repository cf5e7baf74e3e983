"""Position-balanced LoRA training: the `tune` command and its job."""

from tracker import Register, hookimpl


@hookimpl
def register_commands(register: Register) -> None:
    from tracker_plugins.tuning.command import tune
    from tracker_plugins.tuning.job import Tune

    register("tune", tune)
    register("tune", Tune)
