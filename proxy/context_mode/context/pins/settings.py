"""The `pins` section of a policy."""

from context_mode.context.settings import Settings, Texts


class PinSettings(Settings):
    cues: Texts = ()
